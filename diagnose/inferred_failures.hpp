// Deaths that no hook sees, because the loader ends the process itself. They are inferred from files.
#pragma once

#include "diagnose/evidence/failed_load.hpp"

namespace torchguard::diagnose {

// A failure before any constructor, for a program that ended with this status or signal and left no log.
std::optional<trace::Finding> startup_failure(const std::string& program,
                                              const base::Environment& environment, int status, int signal);

// Up to glibc 2.40, an assertion fails when a library without any version table provides a symbol that
// is asked for by version.
std::optional<trace::Finding> unversioned_provider(const FailedLoad& unfinished);

// A symbol that is missing when a lazy call is first made, for a process that exited with status 127
// without running its exit handlers.
std::optional<trace::Finding> lazy_binding_failure(const trace::Log& log);

}  // namespace torchguard::diagnose
