// Tries the cures of a failed trial for real, and follows a chain of faults to its end.
#pragma once

#include "tool/cure/trial.hpp"

namespace torchguard::tool {

class CureTrials {
 public:
  // Of two chains, the first is kept unless only the second passes `is_preferred`.
  CureTrials(const TrialSetup& setup, std::function<bool(const Cures&)> is_preferred)
      : setup_(setup), is_preferred_(std::move(is_preferred)) {}

  static int most_runs(const TrialSetup& setup) { return setup.command.empty() ? 17 : 10; }

  // Tries each cure. One that removes its fault and uncovers another is followed up.
  void treat(const Trial& first);

  const Cures& cure() const { return cure_; }
  // All that worked, in the order in which they were tried.
  const std::vector<Cures>& all_cures() const { return all_cures_; }
  // Those of every trial, with what became of their cures.
  const Faults& faults() const { return faults_; }
  // Whether the same command worked on its second run, so that no trial could prove anything.
  bool is_erratic() const { return is_erratic_; }

 private:
  void treat(Faults faults, const Trial& trial, const Cures& applied);
  void try_cure(Fault& fault, Cure& cure, const Trial& before, Cures chain);
  void try_other_order(const Trial& first);
  std::optional<Trial> run(const Cure& cure, const std::string& purpose);
  bool is_settled() const { return !cure_.empty() && is_preferred_(cure_); }

  const TrialSetup& setup_;
  std::function<bool(const Cures&)> is_preferred_;
  Faults faults_;
  Cures cure_;
  std::vector<Cures> all_cures_;
  int runs_ = 1;
  bool is_erratic_ = false;
};

}  // namespace torchguard::tool
