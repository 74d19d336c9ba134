// The stage of `doctor` and `repair`. Settings are tried in the environment itself, which they do not change.
// From the first install on, all is done in a staging copy.
#pragma once

#include "tool/common/terminal.hpp"
#include "tool/fix_search/stage.hpp"
#include "tool/staging/provenance.hpp"

namespace torchguard::tool {

class RealStage : public Stage {
 public:
  // For settings alone.
  RealStage() = default;
  RealStage(std::string python, Consent consent) : python_(std::move(python)), consent_(std::move(consent)) {}

  Trial run(const PlanSteps& steps, const TrialSetup& target) override;
  Scanned scan(const PlanSteps& steps, const TrialSetup& target) override;
  PolicyFix as_policy(const PlanSteps& steps, const TrialSetup& target, const Fix& settings) override;
  void prepare_for_installs() override;
  PlanStep fetch(const PlanSteps& steps, const Fix& fix) override;
  Fix release_of(const PlanSteps& steps, const std::string& package, const std::string& specifier) override;
  Fix torch_for(const PlanSteps& steps, const std::string& package) override;
  void show(const std::string& progress) override;

  // Of the packages with these names.
  Scanned scan(const PlanSteps& steps, const TrialSetup& target, const Strings& names);
  // The environment as it is.
  const World& world();
  // What is no longer as it was when the staging copy was made.
  Strings changed_in_original() const;

 private:
  StagingCopy& staging_with(const PlanSteps& steps);
  Installer installer_for(const installs::Package& package);
  void add_wheel_change(const PlanSteps& steps, Install install, PlanStep& step);
  void remove_wheel(const Install& install, PlanStep& step);
  void set_aside(const std::string& path, PlanStep& step);

  std::string python_;
  Consent consent_;
  std::optional<World> world_;
  std::unique_ptr<StagingCopy> staging_;
  std::optional<std::vector<int>> in_place_;  // the installs that the staging copy has; nothing if not known
  int last_id_ = 0;
  std::optional<WheelFetcher> fetcher_;
  std::optional<Provenance> provenance_;
  std::map<std::string, Scanned> scans_;
};

}  // namespace torchguard::tool
