// Checks each simulated process as a logged one would be checked, for faults that remain when its loads work.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/simulated_run.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {

class LoadReview {
 public:
  LoadReview(const World& world, const policy::Policy& policy);

  // With `imports`, a program would load all of these together.
  void add(SimulatedRun& run, const NativePackage& package, bool imports);

  // `is_whole` is for a scan of everything.
  Faults faults(bool is_whole) const;

 private:
  static bool is_worth_examining(const trace::Object& object);

  const World& world_;
  const policy::Policy& policy_;
  policy::Policy for_one_process_;
  bool saw_torch_ = false;
  std::set<std::string> seen_;  // the paths of all that was loaded
  std::set<std::string> names_;
  Faults faults_;
};

}  // namespace torchguard::tool
