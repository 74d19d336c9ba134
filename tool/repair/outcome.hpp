// What `repair` did, and its report.
#pragma once

#include "tool/doctor/save.hpp"
#include "tool/repair/plan.hpp"
#include "tool/report/report.hpp"

namespace torchguard::tool {

struct RepairOutcome {
  std::string python;
  bool was_applied = false;  // and proved
  bool was_shown = false;    // the plan, when the user was asked
  std::string why_not;       // a plan was not applied
  std::vector<Saving> savings;
};

// The faults and the steps, in package names and versions.
Strings plan_lines(const Plan& plan);

Report report_of(const Plan& plan, const RepairOutcome& outcome);

}  // namespace torchguard::tool
