// A requirements file is not the environment's owner, so a repair leaves it alone. But the next install from
// it would bring the broken release back.
#pragma once

#include "tool/fix_search/plan.hpp"

namespace torchguard::tool {

// A note for each line of a requirements*.txt or environment.yml in these directories that rules out a
// release of the plan.
Strings stale_pins(const FixPlan& plan, const Strings& directories);

}  // namespace torchguard::tool
