// What `explain` shows of a run, whatever the format.
#pragma once

#include "tool/process/main_process.hpp"
#include "trace/log.hpp"

namespace torchguard::cli {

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

  Kin kin;
  bool failed = false;
  bool crashed = false;
};

struct SharedFinding : trace::Finding {
  base::Strings processes;
  std::string text;  // as it is printed
  TORCHGUARD_FIELDS(code, severity, summary, culprit, details, fixes, stack, packages, processes, text)
};

struct Explanation {
  std::vector<SharedFinding> findings;
  std::vector<ProcessSummary> processes;
  base::Strings notes;
  TORCHGUARD_FIELDS(findings, processes, notes)

  void add(const trace::Finding& finding, const std::string& who);
  void sort();
  const ProcessSummary& main() const;
  // One line to open with.
  std::string verdict() const;
};

ProcessSummary summarise(const trace::Log& log);

// A line about the records that the guard left out, or "".
std::string thinning_of(const trace::Log& log);
// What is missing from a log, or from this machine, for a full account.
base::Strings gaps_in(const trace::Log& log);

// Label and text for each line of a summary.
std::vector<trace::Detail> summary_rows(const Explanation& explanation);

// "no findings", or "1 error, 2 notes".
template <class Findings>
std::string tally(const Findings& findings) {
  base::Strings parts;
  for (trace::Severity severity : {trace::Severity::error, trace::Severity::warning, trace::Severity::note}) {
    const auto count = std::count_if(findings.begin(), findings.end(),
                                     [&](const auto& finding) { return finding.severity == severity; });
    if (count > 0) parts.push_back(base::count_of(count, base::name_of(severity)));
  }
  return parts.empty() ? "no findings" : base::join(parts, ", ");
}

}  // namespace torchguard::cli
