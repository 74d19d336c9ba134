// From a log to its findings. The live report and the post-mortem commands both come through here.
#pragma once

#include "diagnose/evidence/backtrace.hpp"
#include "diagnose/evidence/failed_load.hpp"

namespace torchguard::diagnose {

// The cause of one failed load, as an error.
trace::Finding diagnose_failure(const FailedLoad& failure);

// The findings for events that the shim has just seen, without those that the log already holds.
std::vector<trace::Finding> findings_for_events(const trace::Log& log,
                                                const std::vector<trace::EventId>& events,
                                                const std::vector<Frame>& stack);

// Everything, errors first. Findings that were stored on the machine itself are kept as they are.
// Without `examine_probes`, a failed probe gets its one-line note without a look at the disk.
std::vector<trace::Finding> all_findings(const trace::Log& log, bool examine_probes = true);

// Adds a finding unless the list has the same one; the graver of the two stays.
void add_finding(std::vector<trace::Finding>& findings, trace::Finding finding);

void sort_by_severity(std::vector<trace::Finding>& findings);

}  // namespace torchguard::diagnose
