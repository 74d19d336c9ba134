// Where a search tries its steps: the real environment, a staging copy of it, or a unit test's fake. It has
// no state that a caller must mind. Each call names the steps that are to be in place, and takes its settings
// from the target.
#pragma once

#include "tool/fix_search/plan.hpp"
#include "tool/scan/scan.hpp"

namespace torchguard::tool {

// Why a step is no fix.
struct Rejected : std::runtime_error {
  using std::runtime_error::runtime_error;

  PlanStep step{};                          // as far as it was fetched
  bool rules_out_earlier_releases = false;  // its earlier releases would fail likewise
};

// Nothing shows that the package which the installer has under this name is the user's.
struct NotAllowed : Rejected {
  NotAllowed(std::string name, const std::string& why) : Rejected(why), package(std::move(name)) {}

  std::string package;
};

// It could fetch no package at all, so this says nothing of any candidate.
struct InstallerFailed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Stage {
 public:
  virtual ~Stage() = default;

  virtual Trial run(const PlanSteps& steps, const TrialSetup& target) = 0;
  // A scan of the whole environment; empty where there is none.
  virtual Scanned scan(const PlanSteps& steps, const TrialSetup& target) = 0;
  // See fix_policy.hpp.
  virtual PolicyFix as_policy(const PlanSteps& steps, const TrialSetup& target, const Fix& settings) = 0;

  // From here on, all is done in a staging copy. Throws InstallerFailed.
  virtual void prepare_for_installs() = 0;
  // The step for a fix that changes files, on top of the others. None of its code is run. These three throw
  // Rejected, and this one InstallerFailed too.
  virtual PlanStep fetch(const PlanSteps& steps, const Fix& fix) = 0;
  // The install of the newest release of a package that meets a specifier.
  virtual Fix release_of(const PlanSteps& steps, const std::string& package,
                         const std::string& specifier) = 0;
  // The install of the torch which a package asks for and the others allow; empty if it asks for no other.
  virtual Fix torch_for(const PlanSteps& steps, const std::string& package) = 0;

  // What is being done now.
  virtual void show(const std::string& progress) = 0;
};

}  // namespace torchguard::tool
