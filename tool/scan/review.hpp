// What is wrong with the processes whose loads work: breaches of the policy, stubs, mixed installs, and
// interfaces that the loader does not check.
#pragma once

#include "policy/policy.hpp"
#include "tool/scan/causes.hpp"
#include "tool/scan/process.hpp"

namespace torchguard::scan {

// What a policy has against a log.
using FindBreaches = std::vector<trace::Finding> (*)(const trace::Log&, const policy::Policy&);

class Review {
 public:
  Review(const Target& target, const policy::Policy& policy, FindBreaches find_breaches);

  // With `imports`, a program would load all of these together.
  void add(Process& process, const Package& package, bool imports);
  // A failed load says more of a cause, so this comes after those. `is_whole` is for a scan of everything.
  void report(Causes& causes, bool is_whole);

 private:
  struct Noted {
    trace::Finding finding;
    std::string package;
    std::string cause;  // empty if its code and culprit tell
  };

  bool is_worth_examining(const trace::Object& object) const;
  void examine(const trace::Log& log, const Package& package, bool imports);

  const Target& target_;
  const policy::Policy& policy_;
  policy::Policy for_one_process_;
  FindBreaches find_breaches_;
  bool has_numpy_ = false;
  bool saw_torch_ = false;
  std::set<std::string> seen_;  // the paths of all that was loaded
  std::set<std::string> names_;
  std::vector<Noted> noted_;
};

}  // namespace torchguard::scan
