// Goes through the events of a log, and diagnoses each one that went wrong.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// The faults of events that the shim has just logged, except those that the log already has a finding for.
Faults faults_of_events(Process& process, const std::vector<trace::EventId>& events);

// How thoroughly to examine a log.
struct ExaminationOptions {
  bool probes = false;      // diagnose even a failure that is only a note, which means searching the disk
  bool has_trials = false;  // the caller will try fixes, so even a weak suspicion is worth reporting
  Facts known = 0;          // facts to add to every fault
  const std::vector<trace::Ignore>* ignores = nullptr;  // if set, they replace those of the run's policy
};

// All the faults of a process, errors first. Findings that the log has stored are kept as they are.
Faults faults_of(Process& process, const ExaminationOptions& how = {});

}  // namespace torchguard::tool
