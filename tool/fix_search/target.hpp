// What `doctor` and `repair` examine, and its first run.
//
// A user's command may train for a week, overwrite a checkpoint, or refuse to start twice. So it is run once.
// If its imports alone show the same fault, they stand in for it from then on.
#pragma once

#include "tool/fix_search/trial.hpp"
#include "tool/world/guard_environment.hpp"

namespace torchguard::tool {

struct TargetOptions {
  std::string python;
  int timeout = 300;
  bool no_ptrace = false;
  PolicyChoice policy;
  bool has_dashes = false;
  Strings arguments;
};

// What is to be run, and how. Throws BadInput.
TrialSetup setup_for(const TargetOptions& options);

// Which interpreter that is, and why: the first line of a report.
std::string python_line(const TargetOptions& options, const TrialSetup& setup);

struct FirstRun {
  Trial asked;        // of what the user named
  TrialSetup target;  // what every later run is of
  Trial trial;        // of that

  bool has_stand_in() const { return !target.stands_for.empty(); }
  bool repeats_a_command() const { return !target.command.empty(); }
};

// Whether any trial could follow this one.
bool may_be_tried(const TrialSetup& setup, const Trial& trial);

// Throws BadInput if the command turns out to use another environment than --python names.
FirstRun run_first(const TargetOptions& options, const TrialSetup& setup, const WatchOptions& watching);

// The faults of the imports that come after the one which failed.
Faults faults_of_later_imports(const TrialSetup& target, const Trial& trial);

}  // namespace torchguard::tool
