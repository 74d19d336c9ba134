// The process as it started. The loader read LD_LIBRARY_PATH then, and a host may later clear its
// environment or change directory. This is all that a process pays if it never calls dlopen.
#pragma once

#include <string_view>

#include "base/files.hpp"

namespace torchguard::shim {

struct Startup {
  bool enabled = false;
  std::string_view environment;  // NUL-terminated NAME=VALUE entries
  const char* directory = "";
  size_t object_count = 0;
  bool has_standard_error = false;
  base::FileId standard_error;
};

// Captured by the shim's constructor, or by a dlopen that comes before it.
const Startup& startup();

// Whether descriptor 2 is for messages. A host that has no standard error may have a data file there.
bool is_standard_error_usable();

}  // namespace torchguard::shim
