// What a search has found: the steps that make its targets work, and what became of all else that it tried.
#pragma once

#include "tool/apply/hook.hpp"
#include "tool/apply/saved_fix.hpp"
#include "tool/fix_search/trial.hpp"

namespace torchguard::tool {

struct PackageChange {
  std::string name;
  std::string before;  // "" if it is new
  std::string after;   // "" if it is removed

  installs::PackageId result() const { return {name, after}; }
  // Such as "torchvision 0.23.0 -> 0.29.2".
  std::string text() const;
};

// One setting, or one install with all that it takes along.
struct PlanStep {
  Fix fix;                                 // what the user would do by hand for the same result
  int id = 0;                              // of an install; 0 for a setting
  std::vector<PackageChange> packages{};   // the first is the one in question
  Edits edits{};                           // of the environment, and of its project
  std::string project{};                   // its directory, if the edits change it
  std::vector<PackageChange> locked{};     // in the project's lock
  std::vector<RunCommand> link_scripts{};  // of conda's packages, for when their files are in place
  std::string only_by_hand{};              // why it cannot be applied, if so
  uint64_t bytes = 0;                      // that were fetched, unpacked
  bool is_outside_the_copy = false;  // it changes files that the staging copy lacks, so it cannot be tried

  bool is_setting() const { return id == 0; }
  bool changes(const std::string& package) const;
  // Such as "torchvision 0.29.2".
  std::string label() const;
};
using PlanSteps = std::vector<PlanStep>;

struct Rejection {
  std::string candidate;
  std::string reason;
  TORCHGUARD_FIELDS(candidate, reason)
};

struct FixPlan {
  PlanSteps steps;
  std::vector<TrialSetup> fixed;  // what works with them, and did not before
  bool is_tried = true;           // false if some step was only checked in the simulation

  PolicyFix held;             // its settings, as a policy would hold them
  Fix in_force;               // the same as the variables and rules of a trial
  std::string why_not_saved;  // why a policy cannot or must not hold them, if so
  std::string harm;           // the packages that they would stop from loading

  Faults faults;     // all that were met, with what became of their fixes
  Faults remaining;  // those that it does not fix
  Strings failing;   // what still fails with it, and how
  std::vector<Rejection> rejected;
  int tried = 0;          // candidates and settings
  std::string obstacle;   // why the installer cannot work, if so
  Strings not_allowed;    // the packages that were not fetched for want of --allow
  bool is_flaky = false;  // the command worked on its second run, so no trial could show anything
  Strings notes;

  // All that will be written. transaction.hpp adds these, before the plan is shown.
  SavedFix saved;
  std::optional<HookPlan> hook;
  Edits edits;
};

}  // namespace torchguard::tool
