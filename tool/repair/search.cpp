#include "tool/repair/search.hpp"

#include <unistd.h>
#include "base/files.hpp"
#include "installs/catalogue.hpp"
#include "tool/cure/cure_policy.hpp"
#include "tool/cure/effect.hpp"
#include "tool/diagnose/cures/installers.hpp"

namespace torchguard::tool {
namespace {

constexpr size_t kMostReleases = 20;
constexpr uint64_t kMostBytes = 3ULL << 30;

// Its first error; or else its first warning, which may be why it failed.
const Fault* main_fault(const Trial& trial) {
  const auto graver = [](const Fault& a, const Fault& b) {
    return a.verdict().severity < b.verdict().severity;
  };
  const auto found = std::ranges::max_element(trial.faults, graver);
  return found == trial.faults.end() || found->is_note() ? nullptr : &*found;
}

bool is_variable_or_rule(const Cure& cure) {
  return !cure.empty() && cure.all<SetVariable>().size() + cure.all<AddRule>().size() == cure.changes.size();
}

bool is_switch(const Cure& cure) {
  return std::ranges::any_of(installs::catalogue().switches,
                             [&](const installs::Switch& known) { return cure.sets(known.variable); });
}

}  // namespace

Rehearsal& Search::rehearsal() {
  if (rehearsal_) return *rehearsal_;
  show("making a copy of the environment to try installs in");
  return rehearsal_.emplace(real_.facts().interpreter, policy_);
}

Scanned Search::scan(const Strings& names) const {
  return rehearsal_ ? rehearsal_->scan(names) : tool::scan(real_, policy_, names);
}

void Search::show(const std::string& text) { isatty(STDERR_FILENO) != 0 ? progress_.show(text) : tell(text); }

Trial Search::run(const TrialSetup& target, const Cure& more) {
  const TrialSetup setup = target.with(plan_.settings()).with(more);
  if (!rehearsal_) return run_trial(setup);
  Trial trial = run_trial(rehearsal_->into(setup));
  trial.exception = rehearsal_->out_of(trial.exception);
  for (Fault& fault : trial.faults) fault = rehearsal_->out_of(fault);
  return trial;
}

bool Search::treat(const TrialSetup& target) {
  constexpr size_t kLongestChain = 8;
  show("running: " + target.subject());
  const size_t steps = plan_.steps.size(), snapshots = adopted_.size();
  Patient patient{target, run(target)};
  if (patient.trial.ok) {
    if (steps > 0) plan_.cured.push_back(target);
    return steps > 0;
  }
  const Trial first = patient.trial;
  while (!patient.trial.ok && main_fault(patient.trial) != nullptr &&
         plan_.steps.size() < steps + kLongestChain) {
    add_fault(plan_.faults, patient.fault = *main_fault(patient.trial));
    if (!cure(patient)) break;
  }
  if (patient.trial.ok) {
    plan_.cured.push_back(target);
    return true;
  }
  // Half a cure is not worth a change.
  for (; plan_.steps.size() > steps; plan_.steps.pop_back()) {
    const PlanStep& step = plan_.steps.back();
    plan_.rejected.push_back({step.is_setting() ? fix_of(step.cure).text : base::list_some(step.changes),
                              "it cures one fault, and the next has no cure"});
  }
  for (; adopted_.size() > snapshots; adopted_.pop_back()) adopted_.back().restore();
  scanned_.reset();
  for (const Trial* trial : {&first, static_cast<const Trial*>(&patient.trial)}) {
    if (const Fault* fault = main_fault(*trial)) add_fault(plan_.remaining, *fault);
  }
  plan_.failing.push_back(target.subject() + ": " + first.last_error());
  return true;
}

bool Search::cure(Patient& patient) {
  const Fault fault = patient.fault;
  tried_.clear();
  fetched_bytes_ = 0;
  const World now = rehearsal_ ? rehearsal_->world() : real_;
  std::vector<const installs::Package*> packages;
  for (const installs::PackageId& id : fault.other_releases) {
    const installs::Package* owner = installs::find_package(id.name, now.installs());
    if (owner != nullptr && owner->name != "torch") packages.push_back(owner);
  }
  // Such as going back to NumPy 1.
  const auto is_last_resort = [&](const Cure& cure) {
    const std::vector<Install> installs = cure.all<Install>();
    const auto wanted = installs.size() == 1 ? std::optional(installs[0].requirements.at(0)) : std::nullopt;
    return is_switch(cure) || (wanted && !packages.empty() &&
                               std::ranges::count(packages, wanted->name, &installs::Package::name) == 0);
  };
  const auto try_cures = [&](bool last_resorts) {
    return std::ranges::any_of(fault.cures, [&](const Cure& cure) {
      std::string version;
      return is_last_resort(cure) == last_resorts &&
             (is_variable_or_rule(cure)
                  ? try_setting(patient, cure)
                  : !cure.all<Install>().empty() && try_install(patient, cure, version) == Outcome::adopted);
    });
  };
  return try_cures(false) ||
         std::ranges::any_of(
             packages, [&](const installs::Package* package) { return try_releases(patient, *package); }) ||
         (!packages.empty() && try_torch(patient, *packages[0])) || try_cures(true);
}

bool Search::try_setting(Patient& patient, const Cure& cure) {
  const std::string text = fix_of(cure).text;
  show("trying: " + text);
  Trial after = run(patient.target, cure);
  const Effect effect = effect_on(patient.fault, patient.trial, after);
  const auto is_the_users = [&](const Fault& next) { return !may_be_of_the_cure(next, cure); };
  if (!after.ok &&
      (effect.kind == Effect::Kind::none || std::ranges::none_of(effect.uncovered, is_the_users))) {
    plan_.rejected.push_back({text, after.last_error()});
    return false;
  }
  plan_.steps.push_back({{cure.changes, cure.remark}});
  patient.trial = std::move(after);
  return true;
}

// A package that is there is replaced where it lies, unless that is in a virtual environment's base.
std::string Search::site_for(const Install& install) const {
  const installs::Interpreter& interpreter = real_.interpreter();
  if (!install.installer.target.empty()) throw Rejected("repair does not change a directory on PYTHONPATH");
  if (install.installer.is_for_user) return base::real_path(interpreter.user_site);
  const std::optional<installs::Requirement> wanted = install.requirements.at(0);
  const installs::Package* old = wanted ? installs::find_package(wanted->name, real_.installs()) : nullptr;
  Strings sites = interpreter.site_directories();
  std::ranges::transform(sites, sites.begin(), [](const std::string& site) { return base::real_path(site); });
  std::erase_if(sites, [&](const std::string& site) {
    return !base::is_within(site, base::real_path(interpreter.prefix));
  });
  if (sites.empty()) throw Rejected("the environment has no site directory");
  return old != nullptr && base::includes(sites, old->home) ? old->home : sites[0];
}

// `version` becomes that of the first wheel.
Search::Outcome Search::try_install(Patient& patient, const Cure& cure, std::string& version) {
  const Install install = cure.all<Install>().back();
  const installs::Manager manager = install.installer.manager;
  const auto name_of = [&](const Candidate* candidate) {
    return candidate != nullptr && !candidate->label().empty() ? candidate->label()
                                                               : install.requirements.at(0).argument();
  };
  std::optional<Candidate> candidate;
  const auto at_step = [&](const char* step) {
    show(fmt::format("candidate {}, {}: {}", tried_.size() + 1, name_of(candidate ? &*candidate : nullptr),
                     step));
  };
  const auto reject = [&](const char* reason, Outcome outcome) {
    const std::string name = name_of(candidate ? &*candidate : nullptr);
    if (!base::includes(tried_, name))
      plan_.rejected.push_back({name, rehearsal_ ? rehearsal_->out_of(reason) : reason});
    base::add_once(tried_, name);
    if (!candidate || candidate->step().wheels.empty()) return Outcome::exhausted;
    version = candidate->step().wheels[0].package().version;
    fetched_bytes_ += candidate->step().bytes;
    return outcome;
  };
  try {
    if (install.aim == Install::Aim::rebuild) throw Rejected("repair builds nothing from source");
    if (manager == installs::Manager::dpkg || manager == installs::Manager::rpm)
      throw Rejected("repair leaves the system's packages alone");
    if (install.installer.lock == Installer::Lock::pixi)
      throw Rejected("repair cannot rehearse in a pixi project");
    const std::string site = manager == installs::Manager::conda ? "" : site_for(install);
    if (!scanned_) scanned_ = rehearsal().scan();
    candidate.emplace(rehearsal(), real_);
    at_step("fetching");
    site.empty() ? candidate->run_commands(cure) : candidate->add_wheels(install, site);
    if (base::includes(tried_, candidate->label())) throw Rejected("");
    at_step("checking its files");
    Scanned scanned = candidate->check_on_paper(*scanned_);
    at_step("running");
    Trial after = run(patient.target);
    // It may only uncover the next fault, which must be another package's or one that a setting cures.
    const Fault* next = main_fault(after);
    if (!after.ok &&
        (next == nullptr || !next->is_error() ||
         effect_on(patient.fault, patient.trial, after).kind == Effect::Kind::none ||
         (candidate->has(*next) &&
          (next->cures.empty() || !is_variable_or_rule(next->cures[0]) || is_switch(next->cures[0])))))
      throw Rejected("it fails when it runs: " +
                     (next != nullptr && next->is_error() ? next->summary : after.last_error()));
    plan_.steps.push_back(candidate->step());
    std::ranges::move(candidate->keep(), std::back_inserter(adopted_));
    scanned_ = std::move(scanned);
    patient.trial = std::move(after);
    return Outcome::adopted;
  } catch (const ForEarlierTorch& rejected) {
    return reject((rejected.what() + std::string(", so no earlier release was tried")).c_str(),
                  Outcome::exhausted);
  } catch (const Rejected& rejected) {
    return reject(rejected.what(), Outcome::rejected);
  }
}

std::optional<Install> Search::install_of(const installs::Package& package, const std::string& releases) {
  const std::optional<Installer> by =
      wheel_installer(real_, rehearsal_ ? rehearsal_->out_of(package.home) : package.home, package.manager);
  if (!by || !installs::index_of(package)) {
    plan_.rejected.push_back(
        {package.name + releases,
         by ? package.label() + " is not from a public index, so no build from one may replace it"
            : "it belongs to another environment"});
    return std::nullopt;
  }
  const installs::TorchBuild& torch = real_.torch();
  const bool goes_with_torch =
      torch.is_from_an_index() && base::matches_any(installs::catalogue().index.packages, package.name);
  return Install{*by,
                 Install::Aim::add,
                 {installs::releases_of(package.name, releases)},
                 installs::index_of(goes_with_torch ? *torch.package : package).value_or("")};
}

// No list of releases is asked for: the next is the newest below the last.
bool Search::try_releases(Patient& patient, const installs::Package& package) {
  const auto public_part = [](const std::string& version) { return version.substr(0, version.find('+')); };
  std::string version;
  for (size_t count = 0;; ++count) {
    const std::string below = version.empty() ? "" : "<" + public_part(version) + ",";
    const std::optional<Install> install = install_of(package, below + "!=" + public_part(package.version));
    if (!install) return false;
    if (count == kMostReleases || fetched_bytes_ > kMostBytes) {
      plan_.rejected.push_back(
          {package.name + "<" + version,
           fmt::format("not tried: the limit is {} releases or {} GB", kMostReleases, kMostBytes >> 30)});
      return false;
    }
    if (const Outcome outcome = try_install(patient, {{*install}}, version); outcome != Outcome::rejected)
      return outcome == Outcome::adopted;
  }
}

// What the others ask of torch goes to the installer too, so a torch that they rule out is never fetched.
bool Search::try_torch(Patient& patient, const installs::Package& package) {
  const World now = rehearsal_ ? rehearsal_->world() : real_;
  Strings specifiers;
  bool asks_for_another = false;
  for (const installs::Need& need : installs::needs_for("torch", now.installs(), now.marker_facts())) {
    const bool is_its_own = need.by->name == package.name;
    asks_for_another = asks_for_another || (is_its_own && !need.is_met());
    if (!need.requirement.specifier.empty() && (is_its_own || need.is_met()))
      base::add_once(specifiers, need.requirement.specifier);
  }
  const installs::Package* torch = now.torch().package;
  if (!asks_for_another || torch == nullptr || !torch->is_wheel()) return false;
  const std::optional<Install> install = install_of(*torch, base::join(specifiers, ","));
  std::string version;
  return install && try_install(patient, {{*install}}, version) == Outcome::adopted;
}

}  // namespace torchguard::tool
