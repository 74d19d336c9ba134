// The programs and libraries that the paths of a scan stand for.
#pragma once

#include "tool/common/basics.hpp"

namespace torchguard::tool {

struct Targets {
  Strings programs;
  Strings libraries;  // first those that none of the files links, since they lead to the others
};

// Each path is absolute, and is a file or a directory to search. Throws BadInput.
Targets find_targets(const Strings& paths);

// The directory of the frozen program, such as PyInstaller makes, that this file is or belongs to; or "".
std::string frozen_directory_of(const std::string& path);

// The C library for this machine, which stands in for the host of a library; "" if there is none.
std::string libc_for(unsigned machine);

}  // namespace torchguard::tool
