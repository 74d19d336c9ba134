// What `explain` shows of a run, whatever the format.
#pragma once

#include "tool/logs/job/job_verdict.hpp"
#include "tool/process/main_process.hpp"
#include "tool/process/process.hpp"
#include "tool/report/report.hpp"

namespace torchguard::tool {

struct ProcessSummary {
  std::string log;
  std::string who;
  int pid = 0;
  std::optional<int> rank;
  std::string host;
  std::string program;
  std::string arch;
  std::string glibc;
  std::string ending;
  std::string torch;
  std::string policy;
  size_t libraries = 0;
  size_t loads = 0;
  size_t failed_loads = 0;
  int64_t load_microseconds = 0;
  std::optional<uint64_t> bindings;
  base::Environment environment;
  TORCHGUARD_FIELDS(log, who, pid, rank, host, program, arch, glibc, ending, torch, policy, libraries, loads,
                    failed_loads, load_microseconds, bindings, environment)

  ProcessSketch sketch;
  Ending end;
};

// What all processes of its kind have in common; the rest is left empty.
ProcessSummary summarise(const trace::Log& log);

// One line to open with, for a run that is no job.
std::string verdict_of_run(const ProcessSummary& main, const std::vector<Reported>& findings,
                           size_t incomplete_logs);
// What stands in for "no load went wrong" if some logs are cut, damaged or empty.
std::string doubt_about(size_t incomplete_logs);

// A line about the records that the guard left out, or "".
std::string thinning_of(const trace::Log& log);
// What is missing from a log, or from this machine, for a full explanation.
Strings gaps_in(Process& process);

// Label and text for each line of a summary.
std::vector<trace::Detail> summary_rows(const ProcessSummary& main, size_t processes,
                                        const std::vector<Reported>& findings);

// The load tree, the static TLS area and the load times of one process.
std::string charts_html(const trace::Log& log);

using Redact = std::function<std::string(const std::string&)>;
std::string grid_html(const Roster& roster, const JobVerdict& job, const Comparison& builds,
                      const Redact& redact);

}  // namespace torchguard::tool
