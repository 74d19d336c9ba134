// Goes through a log's events, and has each that went wrong diagnosed.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// For events that the shim has just seen; without what the log already holds.
Faults faults_of_events(Process& process, const std::vector<trace::EventId>& events);

struct Examination {
  bool probes = false;      // look at the disk also for a failure that is only a note
  bool has_trials = false;  // so a hunch is worth having
  Facts known = 0;          // of every fault
  const std::vector<trace::Ignore>* ignores = nullptr;  // in place of those that the run had
};

// All of them, errors first. Findings that were stored on the machine itself are kept as they are.
Faults faults_of(Process& process, const Examination& how = {});

}  // namespace torchguard::tool
