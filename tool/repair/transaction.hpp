// Applies a plan to the real environment, so that it ends either repaired and proved or as it was.
#pragma once

#include "base/files.hpp"
#include "tool/doctor/save.hpp"
#include "tool/repair/plan.hpp"
#include "tool/world/world.hpp"

namespace torchguard::tool {

// One at a time for an environment. Throws BadInput if there is another.
class Transaction {
 public:
  // It waits so many seconds for another to end.
  Transaction(const std::string& python, int patience);

  // Whether an earlier one was killed halfway.
  bool was_cut_short() const { return pending_.exists(); }

  // Why it may not change the environment so, or "".
  std::string objection_to(const Plan& plan) const;

  struct Result {
    std::string failure;  // if it did not hold; then nothing has changed
    std::vector<Saving> savings;
  };
  // Throws BadInput only if it could not take back what it had begun.
  Result apply(const Plan& plan) const;

  // Takes back the last one, and returns how many files that changed. Throws BadInput, with nothing changed.
  size_t undo() const;

 private:
  Footprint footprint_of(const Plan& plan) const;
  Result change_and_prove(const Plan& plan) const;

  std::string python_;
  std::string prefix_;
  std::string store_;
  Snapshot pending_;
  Snapshot last_;
  base::Descriptor lock_;
};

}  // namespace torchguard::tool
