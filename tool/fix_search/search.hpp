// The one search for a fix. It tries a fault's fixes for real, and follows each that uncovers another fault.
//
// With installs allowed it tries, in this order:
//   1. the fixes of the fault: a setting, or the releases that metadata or the catalogue names
//   2. the other releases of the packages that its check has named, newest first
//   3. the torch that such a package asks for
//   4. a change of a package that is not at fault, or a switch that only gets round the fault
#pragma once

#include "tool/fix_search/stage.hpp"

namespace torchguard::tool {

enum class Allowed {
  settings,  // all that can be tried are tried, so that each finding can say how its fixes went
  policy,    // the same, and one that a policy can hold is preferred
  installs,  // installs are tried too; it stops at the first plan that can be applied
};

struct SearchLimits {
  Allowed allowed = Allowed::settings;
  bool may_run = true;  // without this, the plan is checked only in the simulation
};

// How often settings are tried for one target, with its first run.
int most_runs(const TrialSetup& target);

// How many more runs it may take to find the lines of a policy for them, and to try those lines.
inline constexpr int kMostRunsToSave = 6;

// Adds to `plan` the steps that make a target work. `first` is its trial with the steps that `plan` has.
FixPlan find_plan(Stage& stage, const TrialSetup& target, const Trial& first, SearchLimits limits,
                  FixPlan plan = {});

// A target with the settings of a plan.
TrialSetup under(const FixPlan& plan, const TrialSetup& target);

}  // namespace torchguard::tool
