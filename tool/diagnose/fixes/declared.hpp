// Fixes that the installed packages state themselves, in Requires-Dist or in conda's `depends`.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/failed_load.hpp"

namespace torchguard::tool {

// The wheels that `user` or torch requires and lacks, if one of them would bring this library. One that is
// there in another release counts as lacking.
std::vector<installs::Need> absent_wheels(Process& process, const std::string& name, const std::string& user);
void add_absent_wheels(Process& process, const std::vector<installs::Need>& absent, Fault& fault);

// For a library that conda should have installed for `user`. Returns whether it is one.
bool add_absent_depends(Process& process, const std::string& name, const std::string& user, Fault& fault);

// For two files that do not fit each other: a package of the load asks for another release of the package of
// one.
struct WrongRelease {
  std::string file;  // of those two
  std::string statement;
  Fix fix;
};
std::optional<WrongRelease> wrong_release(const FailedLoad& failure, const std::string& user,
                                          const std::string& provider);

}  // namespace torchguard::tool
