// Tries the fixes of a failed trial for real, and follows a chain of faults to its end.
#pragma once

#include "cli/commands/doctor/trial.hpp"

namespace torchguard::cli {

// The findings that bear on this trial.
std::vector<trace::Finding> findings_of(const Trial& trial, const TrialSetup& setup);

class FixTrials {
 public:
  // Tries each fix. One that removes its finding and uncovers another fault is followed up. Returns the
  // fixes that together cure the program.
  std::vector<trace::Fix> treat(const Trial& trial, const TrialSetup& setup) {
    return treat(findings_of(trial, setup), trial, setup, {});
  }

  // Those of every trial, with what became of their fixes.
  const std::vector<trace::Finding>& findings() const { return findings_; }

 private:
  using Fixes = std::vector<trace::Fix>;

  Fixes treat(std::vector<trace::Finding> findings, const Trial& trial, const TrialSetup& setup,
              const Fixes& applied);
  Fixes try_fix(const trace::Finding& finding, trace::Fix& fix, const Trial& before, const TrialSetup& setup,
                Fixes applied, bool may_follow);

  std::vector<trace::Finding> findings_;
  int trials_ = 0;
};

}  // namespace torchguard::cli
