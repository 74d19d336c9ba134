// How deeply a log is examined. `run`, `check`, `explain` and `export` all ask here, so that they agree.
#pragma once

#include "tool/diagnose/logged_faults.hpp"

namespace torchguard::tool {

inline constexpr size_t kFewLogs = 8;

// To guess why a process ended without an exit record, all its libraries must be read. That costs too much
// for each rank of a large job.
inline ExaminationOptions examination_of(const trace::Log& log, size_t logs_of_run) {
  return {.probes = log.exit || log.process.forked || logs_of_run <= kFewLogs};
}

}  // namespace torchguard::tool
