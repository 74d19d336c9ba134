// Deaths that no hook sees, because the loader ends the process itself: a failure before any
// constructor, and a symbol that is missing when a lazy call is first made. Both are inferred from files.
#pragma once

#include "trace/log.hpp"

namespace torchguard::diagnose {

// For a program that exited with `status` and left no log.
std::optional<trace::Finding> startup_failure(const std::string& program,
                                              const base::Environment& environment, int status);

// For a process that exited with status 127 without running its exit handlers.
std::optional<trace::Finding> lazy_binding_failure(const trace::Log& log);

}  // namespace torchguard::diagnose
