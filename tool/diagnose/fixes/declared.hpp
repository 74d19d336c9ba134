// Fixes that the installed packages state themselves, in Requires-Dist or in conda's `depends`.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/failed_load.hpp"

namespace torchguard::tool {

// The wheels that `user` or torch requires and lacks, if one of them would bring this library. One that is
// there in another release counts as lacking.
std::vector<installs::Need> absent_wheels(Process& process, const std::string& name, const std::string& user);
void add_absent_wheels(Process& process, const std::vector<installs::Need>& absent, Fault& fault);

// If conda should have installed this library for `user`, adds the fix and returns true.
bool add_absent_depends(Process& process, const std::string& name, const std::string& user, Fault& fault);

// The lines of a conda package's `depends` that are unmet, and whose package is named in `message`.
Requirements unmet_depends_named_in(const std::string& message, const installs::Package& package);

// An explanation for two files that do not fit each other: one of them belongs to a package of which the load
// requires another release.
struct WrongRelease {
  std::string file;  // of those two
  std::string statement;
  Fix fix;
};
std::optional<WrongRelease> wrong_release(const FailedLoad& failure, const std::string& user,
                                          const std::string& provider);

}  // namespace torchguard::tool
