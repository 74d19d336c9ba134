// One way to change a rehearsal, and the checks of it that run none of its code.
#pragma once

#include "tool/repair/installing.hpp"
#include "tool/repair/plan.hpp"
#include "tool/repair/rehearsal.hpp"

namespace torchguard::tool {

// It asks for a torch that is earlier than the installed one, as its own earlier releases will.
struct ForEarlierTorch : Rejected {
  using Rejected::Rejected;
};

// The rehearsal is as it was when this ends, unless it has been kept. Each check throws Rejected.
class Candidate {
 public:
  // `real` is the original environment.
  Candidate(Rehearsal& rehearsal, const World& real)
      : rehearsal_(rehearsal), real_(real), before_(rehearsal.world()) {}
  Candidate(const Candidate&) = delete;
  Candidate& operator=(const Candidate&) = delete;
  ~Candidate();

  // Fetches the wheels that `install` names, less its pin of the present torch, and those that they need and
  // that are absent.
  void add_wheels(const Install& install, const std::string& site);
  // Has conda work on the copy.
  void run_commands(const Cure& cure);

  // `before` is a scan without it. Returns one with it.
  Scanned check_on_paper(const Scanned& before) const;

  // Such as "torchvision 0.29.2"; "" until something is fetched.
  std::string label() const { return base::list_some(labels_); }
  const PlanStep& step() const { return step_; }
  // Whether the fault is in a file that it brought.
  bool has(const Fault& fault) const;

  // Returns what takes it back, earliest first.
  std::vector<Snapshot> keep() { return std::exchange(snapshots_, {}); }

 private:
  void add_wheel(const Install& install, const std::string& requirement);
  bool has_package(const std::string& label) const;

  Rehearsal& rehearsal_;
  const World& real_;
  const World before_;
  PlanStep step_;
  Strings labels_;
  std::vector<Snapshot> snapshots_;
};

}  // namespace torchguard::tool
