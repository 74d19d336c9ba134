// How strong the evidence is that a failed load matters. That it came before a failing exit is weak
// evidence: the exit is usually the program's own bug.
//
//                                                         the program succeeds   it fails
//   it loaded later, or a variant of it did               note                   note
//   another variant came nearer to loading                note                   note
//   static TLS; a file of torch; at a prompt              error                  error
//   a probe: what was asked for is not there              note                   note
//     and the environment has a fitting copy, or abort    note                   error
//   a file is there, and lacks only a driver              note                   note; last: tentative
//   a file is there, and lacks another library            warning                tentative warning
//     and so does every variant of it                     warning                error
//   a file is there, and is damaged or for something else warning                error
//
// An import, or a load by ctypes or by the program itself, that came last before a failing exit is an
// error, unless it asks for a driver or an optional part. An exception that quotes the failure settles it.
#pragma once

#include "tool/process/failed_load.hpp"

namespace torchguard::diagnose {

// Whether it is a note whatever its cause, so that it needs no diagnosis.
bool is_surely_harmless(Evidence& evidence, const trace::Load& load);

// Sets the severity of the load's finding.
void weigh(const FailedLoad& failure, trace::Finding& finding);

}  // namespace torchguard::diagnose
