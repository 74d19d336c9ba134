// The cause of a fault is what must change for the fault to end. Faults with the same cause are reported as
// one, whatever their codes and however many files they affect.
//
// clang-format off
//   The fault                                            Its cause
//   ---------------------------------------------------  ---------------------------------------------------
//   A wheel's file is gone or was overwritten            the files of that wheel
//   A library is absent, and so is the wheel with it     the requirements of the package that needs the wheel
//   Any other dependency is absent                       the product that supplies it, such as CANN
//   A file was built for something else                  the build of its package, as a whole
//   The wrong copy was loaded, or a copy breaks a rule   that copy
//   Anything else                                        none: its code and its culprit identify it
// clang-format on
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// The causes in the first two rows of the table.
inline std::string files_of(const installs::Package& package) { return "the files of " + package.label(); }
inline std::string wheels_of(const installs::Package& package) { return "the wheels of " + package.label(); }

// What must be installed to get a library: "CANN", "CUDA", or else the name itself.
std::string supplier_of(const std::string& name);

// The cause of a missing library. `user` links it if `is_dependency` is true, and otherwise opens it.
std::string cause_of_absence(Process& process, const std::string& name, const std::string& user,
                             bool is_dependency);

// The cause of a fault whose check has not set one, or "".
std::string usual_cause(Process& process, const Fault& fault);

}  // namespace torchguard::tool
