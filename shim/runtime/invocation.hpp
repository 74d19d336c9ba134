// How this process was started.
#pragma once

#include "shim/runtime/settings.hpp"

namespace torchguard::shim {

struct Invocation {
  std::string program;       // the real file
  std::string started_as;    // its path as it was started, links unresolved
  std::string library_path;  // LD_LIBRARY_PATH, or ld.so's --library-path
  base::Strings arguments;   // never logged: they can hold secrets
};

Invocation read_invocation(const Settings& settings);

}  // namespace torchguard::shim
