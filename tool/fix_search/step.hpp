// One step of a search: it must help, and harm nothing.
#pragma once

#include "tool/fix_search/effect.hpp"
#include "tool/fix_search/stage.hpp"

namespace torchguard::tool {

// Where a search stands.
struct SearchState {
  PlanSteps steps;
  TrialSetup target;  // with the settings of those steps
  Trial trial;        // of that target
  bool is_tried = true;
};

// The packages that work in the first scan and not in the second, but for those that `step` changes; or "".
std::string harm_between(const Scanned& before, const Scanned& after, const PlanStep& step = {});

// The step for a fix. An install is fetched, and checked by a scan. Throws Rejected and InstallerFailed.
PlanStep step_for(Stage& stage, const SearchState& at, const Fix& fix);

// Runs the target with one more step. Without `may_run`, the step is taken to work.
SearchState try_step(Stage& stage, const SearchState& at, const PlanStep& step, bool may_run);

}  // namespace torchguard::tool
