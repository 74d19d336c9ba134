// Applies a plan as it was shown, so that the environment ends either fixed and tried or as it was.
#pragma once

#include "tool/apply/undo_store.hpp"
#include "tool/fix_search/plan.hpp"

namespace torchguard::tool {

// Gives a plan all that it will write: the edits of its steps, and for its settings the lines of a policy and
// the hook. With `team_file` the lines go there, and nothing is enabled. Nothing is written yet. Throws
// BadInput.
void add_writes(FixPlan& plan, const std::string& python, const std::string& team_file = "");

// Why it may not be applied, or "".
std::string objection_to_applying(const FixPlan& plan, const UndoStore& store);

struct ApplyResult {
  std::string failure;         // why the fix did not work, if so; it was then taken back
  bool must_be_named = false;  // the team's file works only when it is named
};

// The last trial is a run as the user will make it. The plan can be undone later if there is a store. Throws
// BadInput only if it could not take back what it had begun.
ApplyResult apply_plan(const FixPlan& plan, const UndoStore* store);

}  // namespace torchguard::tool
