// What a guarded child left behind, completed with what only its parent can know: how it ended.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/launch/child.hpp"

namespace torchguard::tool {

struct FinishedRun {
  Faults faults;
  Faults unreported;  // those of them that the child did not print itself
  Strings logs;
  size_t libraries = 0;
  size_t incomplete_logs = 0;
  bool has_failed_loads = false;  // of files that exist
  bool loaded_torch = false;
  trace::ProcessRecord python;  // the last interpreter among them
};

// What `doctor` knows about a run, beyond its logs.
struct DoctorsFacts {
  std::string exception{};  // the Python exception that ended the program
  bool has_trials = false;
};

// Appends the endings and the new findings to the logs, so that `explain` has them too.
FinishedRun examine(const ChildSpec& spec, const ChildExit& ending, Strings logs,
                    const DoctorsFacts& known = {});

}  // namespace torchguard::tool
