// A proved cure as lines of a policy.
//
// A directory that the cure puts on LD_LIBRARY_PATH, or takes off it, becomes a rule for just those libraries
// whose search it changed.
#pragma once

#include "cli/commands/doctor/fix_trials.hpp"

namespace torchguard::cli {

// An install, an import order and most variables are beyond a policy.
bool can_be_saved(const Cure& cure, const TrialSetup& setup);

// What would follow `version = 1`. This may run the cured program once more.
std::string cure_as_policy(const Cure& cure, const TrialSetup& setup);

}  // namespace torchguard::cli
