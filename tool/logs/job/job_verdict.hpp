// What became of a job: which rank failed, on which host and why, which were only stopped, and which left no
// log.
#pragma once

#include "tool/logs/diff/comparison.hpp"
#include "tool/report/report.hpp"

namespace torchguard::tool {

// Ranks that ended alike.
struct RankEnding {
  EndingKind outcome{};
  std::vector<int> ranks;
  Strings hosts;
  std::string ending;
  std::string cause;  // the summary of their first error, if they have one
  TORCHGUARD_FIELDS(outcome, ranks, hosts, ending, cause)

  bool by_signal = false;
};

struct AttemptVerdict {
  std::string id;
  std::string step;
  int restarts = 0;
  size_t size = 0;
  std::string summary;
  std::vector<int> failed;
  std::vector<int> stopped;
  std::vector<int> missing_ranks;
  std::vector<int> unknown;
  std::vector<int> finished;
  std::vector<RankEnding> endings;  // the likeliest origin of the trouble first
  TORCHGUARD_FIELDS(id, step, restarts, size, summary, failed, stopped, missing_ranks, unknown, finished,
                    endings)
};

struct JobVerdict : AttemptVerdict {
  std::vector<AttemptVerdict> others;  // the other jobs, steps and attempts, oldest first
  TORCHGUARD_FIELDS(id, step, restarts, size, summary, failed, stopped, missing_ranks, unknown, finished,
                    endings, others)

  std::vector<trace::Detail> rows;  // all that the summary leaves out
};

// The faults of each kind of process, each once, with the processes and ranks that have it.
std::vector<Reported> gathered_findings(const Roster& roster, const std::vector<Faults>& by_kind);

JobVerdict job_verdict(const Roster& roster, const std::vector<Faults>& by_kind,
                       const std::vector<Reported>& findings, const Comparison& builds,
                       size_t incomplete_logs);

}  // namespace torchguard::tool
