// Whether the settings of a chain that works can be kept: a policy must be able to hold them, and as its
// lines they must still work, and harm no other package.
#pragma once

#include "tool/fix_search/step.hpp"

namespace torchguard::tool {

struct Keeping {
  Position end;
  PolicyFix held{};
  Fix in_force{};            // the variables and rules that its settings come to
  std::string why_unkept{};  // if it is to be kept
  std::string harm{};

  // Lower is better.
  int rank() const { return !harm.empty() ? 2 : static_cast<int>(!why_unkept.empty()); }
};

Fix settings_among(const PlanSteps& steps);

// The chain is the steps of `end` after the first `earlier`, and `base` is the target without it. One that is
// not to be kept is only checked for harm, as the variables that the user would set.
Keeping judge_keeping(Stage& stage, const TrialSetup& base, Position end, size_t earlier, bool is_to_be_kept);

}  // namespace torchguard::tool
