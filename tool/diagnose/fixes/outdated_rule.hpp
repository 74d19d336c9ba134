// A rule can outlive the layout that it was written for, as when CUDA 13's wheels moved to nvidia/cu13/lib.
// It then refuses the very library that the environment has installed.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// The directory of one of the environment's own files, as a `from` that survives an upgrade. "" for another
// file.
std::string lasting_directory(const trace::Log& log, const std::string& file);

// If a rule's `from` leaves no copy but the environment's own, this adds the line that would allow it. The
// rule is one of `policy`, or else of the policy that the process had.
void add_mended_rule(Process& process, const trace::Decision& decision, Fault& fault,
                     const policy::Policy* policy = nullptr);

}  // namespace torchguard::tool
