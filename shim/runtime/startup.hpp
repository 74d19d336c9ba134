// The process as it started. The loader read LD_LIBRARY_PATH then, and a host may later clear its
// environment or change directory. This is all that a process pays if it never calls dlopen.
#pragma once

#include <string_view>

namespace torchguard::shim {

struct Startup {
  bool enabled = false;
  std::string_view environment;  // NUL-terminated NAME=VALUE entries
  const char* directory = "";
  size_t object_count = 0;
};

// Captured by the shim's constructor, or by a dlopen that comes before it.
const Startup& startup();

}  // namespace torchguard::shim
