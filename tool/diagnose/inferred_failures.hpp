// Deaths that no hook sees, because the loader ends the process itself. They are inferred from files.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/failed_load.hpp"

namespace torchguard::tool {

// What is wrong with a program that left no log, and ended with this status or death. The loader may have
// refused to start it, or it may never have called dlopen.
Faults faults_without_log(const std::string& program, const base::Environment& environment, int status,
                          const Death& death);

// Up to glibc 2.40, an assertion fails when a library without any version table provides a symbol that
// is asked for by version.
MaybeFault unversioned_provider(const FailedLoad& unfinished);

// A symbol that is missing when a lazy call is first made, for a process that exited with status 127
// without running its exit handlers.
MaybeFault lazy_binding_failure(Process& process);

}  // namespace torchguard::tool
