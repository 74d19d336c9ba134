// A scan can be wrong, so each of its errors becomes something to run: the imports and loads that should
// fail.
#pragma once

#include "tool/fix_search/trial.hpp"
#include "tool/world/world.hpp"

namespace torchguard::tool {

// One for each package with an error, like `pattern` in all but what it runs.
std::vector<TrialSetup> targets_for(const Faults& scanned, const World& world, const TrialSetup& pattern);

}  // namespace torchguard::tool
