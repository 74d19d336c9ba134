// From a log to its findings. The live report and the post-mortem commands both come through here.
#pragma once

#include "tool/launch/backtrace.hpp"
#include "tool/process/failed_load.hpp"

namespace torchguard::diagnose {

// The cause of one failed load, as an error.
trace::Finding diagnose_failure(const FailedLoad& failure);

// The findings for events that the shim has just seen, without those that the log already holds.
std::vector<trace::Finding> findings_for_events(const trace::Log& log,
                                                const std::vector<trace::EventId>& events,
                                                const std::vector<Frame>& stack);

struct Examination {
  bool probes = false;      // look at the disk also for a failure that is only a note
  std::string exception{};  // what ended the program, if that is known
  std::optional<std::vector<trace::Ignore>> ignores{};  // in place of those that the run had
  std::vector<Frame> stack{};                           // at the signal that ended it, if that was seen
  bool has_trials = false;                              // so a weak suspicion is worth having, as a note
};

// Everything, errors first. Findings that were stored on the machine itself are kept as they are.
std::vector<trace::Finding> all_findings(const trace::Log& log, const Examination& how = {});

// Adds what every finding gets: the packages of its files, and the switches that may get round it.
trace::Finding completed(Evidence& evidence, trace::Finding finding);

// Adds a finding unless the list has the same one; the graver of the two stays.
void add_finding(std::vector<trace::Finding>& findings, trace::Finding finding);

void sort_by_severity(std::vector<trace::Finding>& findings);

}  // namespace torchguard::diagnose
