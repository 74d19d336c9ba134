// What a run loaded, held against a lock: as findings for a gate, and by package for a reviewer.
#pragma once

#include <mutex>

#include "tool/diagnose/fault.hpp"
#include "tool/logs/diff/comparison.hpp"
#include "tool/logs/lock/origins.hpp"

namespace torchguard::tool {

class LockGate {
 public:
  // Throws BadInput if the lock is absent or damaged.
  explicit LockGate(const std::string& path)
      : project_(base::directory_name(path)), locked_(read_lock(path)) {}

  // Adds a fault for each library that is new or from another origin. Safe from several threads.
  void judge(Process& process, const std::vector<trace::Ignore>& ignores, Faults& faults);
  // The lock against the libraries of all judged processes, leaving out those that the policy ignores.
  Comparison comparison() const;

 private:
  std::string project_;
  Lock locked_, loaded_, ignored_;
  std::mutex mutex_;
};

inline constexpr const char* kHowToAcceptMismatch =
    "if that is intended, run `torchguard lock` and commit the result";

// Each difference has its package, or where it has none, its origin. The packages are those of which a
// library came, went or changed.
Comparison compare_locks(const Lock& before, const Lock& after);

// A heading for each package, and under it every library by name.
Strings review_lines(const Comparison& comparison);
std::string review_markdown(const Comparison& comparison);

}  // namespace torchguard::tool
