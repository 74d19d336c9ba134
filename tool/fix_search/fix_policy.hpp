// A proved fix in a policy's terms.
//
// A directory that the fix puts on LD_LIBRARY_PATH, or takes off it, becomes a rule for just those libraries
// whose search it changed, and for just the packages that asked for them.
#pragma once

#include "tool/apply/saved_fix.hpp"
#include "tool/fix_search/trial.hpp"

namespace torchguard::tool {

// An install, an import order and most variables are beyond a policy.
bool can_be_saved(const Fix& settings, const TrialSetup& setup);

// This may run the fixed program once more.
PolicyFix fix_as_policy(const Fix& settings, const TrialSetup& setup);

// The variables and rules that those lines come to.
Fix as_trial(const PolicyFix& held, const Fix& settings);

}  // namespace torchguard::tool
