// A proved cure in a policy's terms.
//
// A directory that the cure puts on LD_LIBRARY_PATH, or takes off it, becomes a rule for just those libraries
// whose search it changed, and for just the packages that asked for them.
#pragma once

#include "tool/apply/saved_cure.hpp"
#include "tool/cure/trial.hpp"

namespace torchguard::tool {

// An install, an import order and most variables are beyond a policy.
bool can_be_saved(const Cure& settings, const TrialSetup& setup);

// This may run the cured program once more.
PolicyCure cure_as_policy(const Cure& settings, const TrialSetup& setup);

// The variables and rules that those lines come to.
Cure as_trial(const PolicyCure& held, const Cure& settings);

}  // namespace torchguard::tool
