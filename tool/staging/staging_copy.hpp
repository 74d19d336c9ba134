// The staging copy: a copy of an environment to try installs in. Callers give it, and get from it, the paths
// of the original.
#pragma once

#include "tool/apply/saved_fix.hpp"
#include "tool/apply/staged_wheel.hpp"
#include "tool/fix_search/trial.hpp"
#include "tool/launch/supervision.hpp"
#include "tool/scan/scan.hpp"
#include "tool/staging/mirror.hpp"

namespace torchguard::tool {

// The packages with these names, or all, as the target would meet them: with its variables, its policy and
// the rules that it tries. Empty if it has no Python that can be scanned.
Scanned scan_under(const TrialSetup& target, const Strings& names = {});

class StagingCopy {
 public:
  StagingCopy(const std::string& python, const policy::Policy& policy);

  Mirror& files() { return mirror_; }
  const Mirror& files() const { return mirror_; }
  // As the copy is now, with its own paths.
  World world() const;

  Trial run(const TrialSetup& target) const;
  Scanned scan(const Strings& names = {}) const;
  Scanned scan(const TrialSetup& target, const Strings& names = {}) const;
  PolicyFix as_policy(const TrialSetup& target, const Fix& settings) const;

  // Puts a wheel into the copy of a site, and returns the edits that do the same to the original.
  Edits put(const StagedWheel& wheel, const std::string& site);

  // A new directory that is deleted with the staging copy.
  std::string new_directory();

 private:
  std::string into(const std::string& list) const;
  TrialSetup into(TrialSetup setup) const;
  Fault out_of(Fault fault) const;
  Scanned out_of(Scanned scanned) const;

  Scratch scratch_;
  std::string python_;
  policy::Policy policy_;
  int directories_ = 0;
  Mirror mirror_;
};

}  // namespace torchguard::tool
