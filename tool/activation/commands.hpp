// The commands that turn the guard on, and those that the guard itself calls.
#pragma once

#include "tool/world/guard_environment.hpp"

namespace torchguard::tool {

struct GuardOptions {
  PolicyChoice policy;
  std::string python;
  std::string format;
  std::string log;
  Strings arguments;
};

// Returns the command's status, or ends by its signal.
int run_guarded(const GuardOptions& options);
void print_exports(const GuardOptions& options);
void enable(const GuardOptions& options);
void disable(const GuardOptions& options);

// For the shim; see trace/request.hpp. False if the log lacks what it asks about.
bool report_live(const GuardOptions& options);
// For the hook of `enable`.
void before_start(const std::string& python);

}  // namespace torchguard::tool
