// Tries the fixes of a failed trial for real, and follows a chain of faults to its end.
#pragma once

#include "tool/doctor/trial.hpp"

namespace torchguard::cli {

// Fixes that work together, in the order in which their faults come.
using Cure = std::vector<trace::Fix>;

class FixTrials {
 public:
  // Of two cures, the first is kept unless only the second passes `is_preferred`.
  FixTrials(const TrialSetup& setup, std::function<bool(const Cure&)> is_preferred)
      : setup_(setup), is_preferred_(std::move(is_preferred)) {}

  static int most_runs(const TrialSetup& setup) { return setup.command.empty() ? 17 : 10; }

  // Tries each fix. One that removes its finding and uncovers another fault is followed up.
  void treat(const Trial& first);

  const Cure& cure() const { return cure_; }
  // Those of every trial, with what became of their fixes.
  const std::vector<trace::Finding>& findings() const { return findings_; }
  // Whether the same command worked on its second run, so that no trial could prove anything.
  bool is_erratic() const { return is_erratic_; }

 private:
  struct Stage {
    const TrialSetup& setup;
    const Trial& trial;
    Cure applied;
  };

  void treat(std::vector<trace::Finding> findings, const Stage& stage);
  void try_fix(trace::Finding& finding, trace::Fix& fix, const Stage& stage);
  void try_other_order(const Trial& first);
  std::optional<Trial> run(const TrialSetup& setup, const std::string& purpose);
  bool fails_again(const Trial& first);
  bool is_settled() const { return !cure_.empty() && is_preferred_(cure_); }

  const TrialSetup& setup_;
  std::function<bool(const Cure&)> is_preferred_;
  std::vector<trace::Finding> findings_;
  Cure cure_;
  int runs_ = 1;
  bool is_erratic_ = false;
};

}  // namespace torchguard::cli
