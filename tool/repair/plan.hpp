// What `repair` has proved in a rehearsal, and would do to the environment.
#pragma once

#include "tool/apply/staged_wheel.hpp"
#include "tool/cure/trial.hpp"

namespace torchguard::tool {

// One install, or one setting.
struct PlanStep {
  Cure cure;                          // that does the same by hand
  Strings changes;                    // such as "torchvision 0.23.0 -> 0.29.2"; none for a setting
  std::vector<StagedWheel> wheels{};  // if there are none, its cure's commands are run
  std::string site{};
  uint64_t bytes = 0;

  bool is_setting() const { return cure.all<Install>().empty(); }
};

struct Rejection {
  std::string candidate;
  std::string reason;
  TORCHGUARD_FIELDS(candidate, reason)
};

struct Plan {
  std::vector<PlanStep> steps;
  std::vector<TrialSetup> cured;  // what works with it, and did not before
  Faults faults;                  // all that were met
  Faults remaining;               // those that it does not cure
  Strings failing;                // what still fails with it, and how
  Strings notes;
  std::vector<Rejection> rejected;

  Cure settings() const {
    Cure all;
    for (const PlanStep& step : steps) all = step.is_setting() ? all.followed_by(step.cure) : all;
    return all;
  }
};

}  // namespace torchguard::tool
