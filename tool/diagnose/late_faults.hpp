// Faults that no failed dlopen shows. They are looked for only after a process has failed.
#pragma once

#include "tool/process/death.hpp"
#include "tool/process/process.hpp"

namespace torchguard::diagnose {

// Symbols that were bound to the wrong library. This reads every library of the process.
std::vector<trace::Finding> clashes_behind(Evidence& evidence, const Death& death);

// Adds what the death points to, unless `findings` already explain it.
void add_late_faults(Evidence& evidence, const Death& death, std::vector<trace::Finding>& findings);

}  // namespace torchguard::diagnose
