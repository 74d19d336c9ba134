// A chain is a sequence of steps, each of which fixes the fault that the one before it uncovered. This checks
// whether the settings of a chain that works can be saved: a policy must be able to hold them, and as its
// lines they must still work, and harm no other package.
#pragma once

#include "tool/fix_search/step.hpp"

namespace torchguard::tool {

struct CheckedChain {
  SearchState end;
  PolicyFix held{};             // its settings, as a policy would hold them
  Fix in_force{};               // the same as the variables and rules of a trial
  std::string why_not_saved{};  // why they cannot be saved, if so
  std::string harm{};           // the packages that they would stop from loading

  // Lower is better.
  int rank() const {
    if (!harm.empty()) return 2;
    return why_not_saved.empty() ? 0 : 1;
  }
};

Fix settings_among(const PlanSteps& steps);

// The chain is the steps of `end` after the first `earlier`, and `base` is the target without it. One that is
// not to be saved is only checked for harm, as the variables that the user would set.
CheckedChain check_chain(Stage& stage, const TrialSetup& base, SearchState end, size_t earlier,
                         bool is_to_be_saved);

}  // namespace torchguard::tool
