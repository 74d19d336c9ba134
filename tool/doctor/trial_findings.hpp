// The findings that bear on a trial: those of its logs, and those that only the interpreter's answers show.
#pragma once

#include "tool/doctor/trial.hpp"

namespace torchguard::cli {

// A note about a symbol clash is a suspicion that is worth a trial. Other notes are left out, but for
// redirects.
std::vector<trace::Finding> findings_of(const Trial& trial, const TrialSetup& setup);

inline bool is_suspicion(const trace::Finding& finding) { return finding.is_note() && finding.tentative; }

}  // namespace torchguard::cli
