// What must change for a fault to end. Faults with one cause are one fault, whatever their codes and however
// many files they stop.
//
// - A wheel has lost a file, or had one overwritten: the cause is that wheel's files.
// - A library is absent, and so is the wheel that has it: the requirements of the package that asks for that.
// - Another dependency is absent: the product that has it, such as CANN.
// - A file was built for something else: its package's build, since all its files are built together.
// - The wrong copy was taken, or breaks a rule: that copy.
// - Any other fault has no cause of its own, and is known by its code and culprit.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

inline std::string files_of(const installs::Package& package) { return "the files of " + package.label(); }
inline std::string wheels_of(const installs::Package& package) { return "the wheels of " + package.label(); }

// What must be installed to get a library: "CANN", "CUDA", or else the name itself.
std::string supplier_of(const std::string& name);

// For a library that `user` needs, or with `is_dependency` false, opens.
std::string cause_of_absence(Process& process, const std::string& name, const std::string& user,
                             bool is_dependency);

// For a fault whose check has given none.
std::string usual_cause(Process& process, const Fault& fault);

}  // namespace torchguard::tool
