// Puts a fix that has worked in a trial into a policy's terms.
//
// A directory that the fix puts on LD_LIBRARY_PATH, or takes off it, becomes a rule for just those libraries
// whose search it changed, and for just the packages that asked for them.
#pragma once

#include "tool/apply/saved_fix.hpp"
#include "tool/fix_search/trial.hpp"

namespace torchguard::tool {

// A policy cannot express an install, an import order or most variables.
bool can_be_saved(const Fix& settings, const TrialSetup& setup);

// This may run the fixed program once more.
PolicyFix fix_as_policy(const Fix& settings, const TrialSetup& setup);

// The variables and rules with which a trial has the same effect as those lines of a policy.
Fix as_trial(const PolicyFix& held, const Fix& settings);

}  // namespace torchguard::tool
