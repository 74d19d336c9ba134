// What `repair` did, and its report.
#pragma once

#include "tool/fix_search/plan.hpp"
#include "tool/report/report.hpp"

namespace torchguard::tool {

struct RepairOutcome {
  std::string python;
  std::string python_line;
  std::string subject;        // what was named, or "" for the whole environment
  bool has_stand_in = false;  // imports were run in place of that
  Faults scan_errors;         // that no import has shown, or that lie outside what was named
  Strings changed_meanwhile;  // in the environment, though not by the plan
  bool was_applied = false;   // and it works in the real environment
  bool was_shown = false;     // the plan, when the user was asked
  bool is_refused = false;    // the environment may not be changed
  std::string why_not;        // a plan was not applied
  std::string how_to_apply;   // if only an option kept it from that, such as "with --yes"

  int exit_status(const FixPlan& plan) const;
};

// The faults and the steps, with every package and every file outside a package that will change.
Lines plan_lines(const FixPlan& plan);

Report report_of(const FixPlan& plan, const RepairOutcome& outcome);

}  // namespace torchguard::tool
