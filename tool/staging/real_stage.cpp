#include "tool/staging/real_stage.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <filesystem>

#include "base/files.hpp"
#include "installs/catalogue.hpp"
#include "installs/needs.hpp"
#include "tool/diagnose/fixes/installers.hpp"
#include "tool/fix_search/fix_policy.hpp"
#include "tool/scan/environments.hpp"
#include "tool/staging/conda_step.hpp"
#include "tool/staging/wheel_step.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

using installs::Manager;

std::vector<int> installs_among(const PlanSteps& steps) {
  std::vector<int> ids;
  for (const PlanStep& step : steps) {
    if (!step.is_setting()) ids.push_back(step.id);
  }
  return ids;
}

// A fix may remove a package, and then put it back.
std::vector<PackageChange> one_for_each_package(const std::vector<PackageChange>& changes) {
  std::vector<PackageChange> merged;
  for (const PackageChange& change : changes) {
    const auto earlier = std::ranges::find(merged, change.name, &PackageChange::name);
    if (earlier == merged.end()) {
      merged.push_back(change);
    } else {
      earlier->after = change.after;
    }
  }
  return merged;
}

void refuse_what_is_for_the_user(const Fix& fix) {
  for (const Install& install : fix.all<Install>()) {
    if (install.aim == Install::Aim::rebuild) throw Rejected("repair builds nothing from source");
    if (install.installer.manager == Manager::dpkg || install.installer.manager == Manager::rpm)
      throw Rejected("repair leaves the system's packages alone");
  }
  if (fix.all<Install>().size() + fix.all<SetAside>().size() != fix.changes.size())
    throw Rejected("a part of this fix is for you to do");
}

}  // namespace

const World& RealStage::world() {
  if (!world_) world_.emplace(world_of_a_start(python_, usable_policy({}, prefix_of(python_))));
  return *world_;
}

void RealStage::show(const std::string& progress) { show_progress(progress); }

void RealStage::prepare_for_installs() {
  if (staging_) return;
  show("making a copy of the environment to try installs in");
  try {
    staging_ =
        std::make_unique<StagingCopy>(world().facts().interpreter, usable_policy({}, prefix_of(python_)));
  } catch (const std::filesystem::filesystem_error& error) {
    throw InstallerFailed("the environment cannot be copied into TMPDIR: " + error.code().message());
  }
  in_place_.emplace();
  scans_.clear();
}

StagingCopy& RealStage::staging_with(const PlanSteps& steps) {
  prepare_for_installs();
  if (in_place_ == installs_among(steps)) return *staging_;
  staging_->files().reset();
  for (const PlanStep& step : steps) staging_->files().put(step.edits);
  in_place_ = installs_among(steps);
  return *staging_;
}

Trial RealStage::run(const PlanSteps& steps, const TrialSetup& target) {
  return staging_ ? staging_with(steps).run(target) : run_trial(target);
}

Scanned RealStage::scan(const PlanSteps& steps, const TrialSetup& target, const Strings& names) {
  return staging_ ? staging_with(steps).scan(target, names) : scan_under(target, names);
}

Scanned RealStage::scan(const PlanSteps& steps, const TrialSetup& target) {
  const trace::FixRecord settings = record_of(target.fix);
  const std::string key = fmt::format("{} {} {} {}", fmt::join(installs_among(steps), ","),
                                      target.is_enforced, settings.text, settings.policy);
  if (const auto known = scans_.find(key); known != scans_.end()) return known->second;
  return scans_[key] = scan(steps, target, {});
}

PolicyFix RealStage::as_policy(const PlanSteps& steps, const TrialSetup& target, const Fix& settings) {
  if (settings.sets("LD_LIBRARY_PATH")) show("finding the libraries for which the path matters");
  return staging_ ? staging_with(steps).as_policy(target, settings) : fix_as_policy(settings, target);
}

void RealStage::set_aside(const std::string& path, PlanStep& step) {
  const std::string real = base::real_path(base::directory_name(path)) + "/" + base::base_name(path);
  const std::string copy = staging_->files().into(real);
  const bool is_outside = copy == real;
  Edits edits;
  for (const std::string& file : files_below(copy))
    edits[staging_->files().out_of(file)] = {.is_cache = is_outside};
  step.is_outside_the_copy = step.is_outside_the_copy || is_outside;
  staging_->files().put(edits);
  add_edits(step.edits, edits);
  step.fix.changes.emplace_back(SetAside{path});
}

void RealStage::remove_wheel(const Install& install, PlanStep& step) {
  const std::string& name = install.requirements.at(0).name;
  const installs::Package* old = installs::find_package(name, world().installs());
  Mirror& files = staging_->files();
  const Edits edits = files.out_of(removal_of(name, files.into(site_for(world(), install))));
  files.put(edits);
  add_edits(step.edits, edits);
  if (old != nullptr) step.packages.push_back({old->name, old->version});
  step.fix.changes.emplace_back(install);
}

void RealStage::add_wheel_change(const PlanSteps& steps, Install install, PlanStep& step) {
  // A fix that was found in the staging copy does not know the project, which is around the original. So its
  // installer is chosen again.
  if (install.installer.target.empty() && !install.installer.is_for_user)
    install.installer =
        wheel_installer(world(), base::real_path(site_for(world(), install)), install.installer.manager)
            .value_or(install.installer);
  if (install.aim == Install::Aim::remove) {
    remove_wheel(install, step);
    return;
  }
  site_for(world(), install);  // throws if there is no site, before any installer is asked
  if (!fetcher_) fetcher_.emplace(install.installer, world().facts().interpreter);
  if (!provenance_) provenance_.emplace(world(), *staging_, *fetcher_, install.installer.project, consent_);
  add_wheels({world(), *staging_, steps, *fetcher_, *provenance_}, install, step);
}

PlanStep RealStage::fetch(const PlanSteps& steps, const Fix& fix) {
  refuse_what_is_for_the_user(fix);
  PlanStep step{.id = ++last_id_};
  try {
    StagingCopy& staging = staging_with(steps);
    in_place_.reset();
    std::vector<Install> of_conda;
    for (const SetAside& entry : fix.all<SetAside>()) set_aside(entry.path, step);
    for (Install install : fix.all<Install>()) {
      if (install.installer.manager != Manager::conda) {
        add_wheel_change(steps, install, step);
        continue;
      }
      install.installer.project = project_of(world().facts().prefix, world().variables());
      of_conda.push_back(install);
    }
    if (!of_conda.empty()) add_conda_packages(world(), staging, steps, of_conda, step);
  } catch (Rejected& rejected) {
    rejected.step = step;
    throw;
  } catch (const std::filesystem::filesystem_error& error) {
    throw InstallerFailed("the staging copy cannot be written in TMPDIR: " + error.code().message());
  }
  step.packages = one_for_each_package(step.packages);
  in_place_ = installs_among(steps);
  in_place_->push_back(step.id);
  return step;
}

Installer RealStage::installer_for(const installs::Package& package) {
  const std::optional<Installer> by = wheel_installer(world(), package.home, package.manager);
  if (!by) throw Rejected("it belongs to another environment");
  return *by;
}

Fix RealStage::release_of(const PlanSteps& /*steps*/, const std::string& package,
                          const std::string& specifier) {
  const installs::Package* installed = installs::find_package(package, world().installs());
  if (installed == nullptr) throw Rejected("it is not installed in this environment");
  const installs::TorchBuild& torch = world().torch();
  const bool goes_with_torch =
      torch.is_from_an_index() && base::matches_any(installs::catalogue().index.packages, package);
  const installs::Package& with_the_index = goes_with_torch ? *torch.package : *installed;
  return {{Install{installer_for(*installed),
                   Install::Aim::add,
                   {installs::releases_of(package, specifier)},
                   installs::index_of(with_the_index).value_or("")}}};
}

// What the others ask of torch goes to the installer too, so a torch that they rule out is never fetched.
Fix RealStage::torch_for(const PlanSteps& steps, const std::string& package) {
  const World now = staging_ ? staging_with(steps).world() : world();
  Strings specifiers;
  bool asks_for_another = false;
  for (const installs::Need& need : installs::needs_for("torch", now.installs(), now.marker_facts())) {
    const bool is_its_own = need.by->name == package;
    asks_for_another = asks_for_another || (is_its_own && !need.is_met());
    if (!need.requirement.specifier.empty() && (is_its_own || need.is_met()))
      base::add_once(specifiers, need.requirement.specifier);
  }
  const installs::Package* torch = now.torch().package;
  if (!asks_for_another || torch == nullptr || !torch->is_wheel()) return {};
  return release_of(steps, "torch", base::join(specifiers, ","));
}

Strings RealStage::changed_in_original() const {
  return staging_ ? staging_->files().changed_in_original() : Strings();
}

}  // namespace torchguard::tool
