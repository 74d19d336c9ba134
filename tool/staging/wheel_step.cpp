#include "tool/staging/wheel_step.hpp"

#include <set>

#include "base/files.hpp"
#include "installs/needs.hpp"
#include "installs/versions.hpp"
#include "tool/diagnose/fixes/project_commands.hpp"
#include "tool/fix_search/stage.hpp"
#include "tool/staging/project_copy.hpp"

namespace torchguard::tool {
namespace {

using installs::Need;
using installs::Requirement;

constexpr size_t kMostWheels = 40;

std::vector<Need> all_unmet(const World& world) {
  std::vector<Need> unmet;
  for (const installs::Site* site : world.installs()) {
    for (const installs::Package& package : site->packages()) {
      if (installs::find_package(package.name, world.installs()) == &package)
        std::ranges::move(world.unmet_requirements(&package), std::back_inserter(unmet));
    }
  }
  return unmet;
}

// Identifies an unmet requirement across a change. One that the user had already is not the candidate's
// doing.
std::string key_of(const Need& need) {
  if (need.installed == nullptr) return need.by->name + " " + need.requirement.name;
  return need.by->label() + " " + need.installed->label();
}

// Whether it asks for an earlier release than the installed one.
bool asks_for_earlier_release(const Need& need) {
  return std::ranges::any_of(base::split(need.requirement.specifier, ","), [&](const std::string& clause) {
    const std::string bound = base::replace_all(clause.substr(clause.find_first_not_of("<>=!~")), ".*", "");
    return !clause.starts_with('>') && !clause.starts_with('!') &&
           installs::satisfies(need.installed->version, clause) == false &&
           installs::satisfies(need.installed->version, ">=" + bound) == true;
  });
}

bool has_native_code(const installs::Package& package) {
  return std::ranges::any_of(package.site->libraries(),
                             [&](const auto& entry) { return entry.second.package == &package; });
}

std::string versions_in(const LockedPackages& locked, const std::string& name) {
  Strings versions;
  for (const LockedPackage& package : locked) {
    if (package.name == name) base::add_once(versions, package.version);
  }
  return base::join(versions, " or ");
}

std::vector<PackageChange> changes_between(const LockedPackages& before, const LockedPackages& after) {
  std::set<std::string> names;
  for (const LockedPackages* locked : {&before, &after}) {
    for (const LockedPackage& package : *locked) names.insert(package.name);
  }
  std::vector<PackageChange> changes;
  for (const std::string& name : names) {
    const PackageChange change{name, versions_in(before, name), versions_in(after, name)};
    if (change.before != change.after) changes.push_back(change);
  }
  return changes;
}

class WheelStep {
 public:
  WheelStep(const WheelTools& tools, const Install& install, PlanStep& step)
      : tools_(tools),
        install_(install),
        step_(step),
        site_(site_for(tools.real, install)),
        before_(tools.staging.world()) {
    for (const Need& need : all_unmet(before_)) unmet_before_.insert(key_of(need));
    for (const installs::Site* site : before_.installs())
      site->libraries();  // they are read before the copy changes
    if (install.installer.project)
      locked_ =
          project_.emplace(*install.installer.project, tools.earlier, tools.real, tools.staging).locked();
  }

  void run() {
    // A pin of torch only tells an installer what must stay.
    for (const Requirement& wanted : install_.requirements) {
      if (fetched_.empty() || wanted.name != "torch") add_wheel(wanted, true);
    }
    const std::vector<installs::PackageId> named = fetched_;
    wheels_to_add();  // throws for a conflict before the project is locked, which takes longer
    if (project_) lock(named);
    for (Requirements more = wheels_to_add(); !more.empty(); more = wheels_to_add()) {
      if (fetched_.size() + more.size() > kMostWheels)
        throw Rejected("it needs more than " + std::to_string(kMostWheels) + " other packages");
      for (const Requirement& wanted : more) add_wheel(wanted, false);
    }
    add_command_by_hand(named);
  }

 private:
  bool is_fetched(const std::string& name) const {
    return std::ranges::count(fetched_, name, &installs::PackageId::name) > 0;
  }

  void add_wheel(const Requirement& wanted, bool is_named) {
    const installs::Package* old = installs::find_package(wanted.name, before_.installs());
    if (old != nullptr && (!old->is_wheel() || old->origin == installs::InstallSource::editable))
      throw Rejected("it would replace " + old->label() + ", which is no plain wheel");
    WheelFetcher::Request request{.wanted = wanted, .is_fresh = install_.aim == Install::Aim::restore};
    if (wanted.url.empty()) request.sources = tools_.provenance.sources_of(wanted.name, locked_, !is_named);
    if (is_named && !install_.index.empty())
      request.sources.push_back({PackageSource::Kind::index, install_.index});
    const StagedWheel wheel = tools_.fetcher.fetch(request, tools_.staging.new_directory());
    fetched_.push_back(wheel.package().id());
    if (wanted.url.empty()) {
      by_hand_.push_back(installs::releases_of(wanted.name, "==" + wheel.package().version));
    } else {
      by_hand_.push_back(wanted);
    }
    const std::string old_version = old == nullptr ? "" : old->version;
    step_.packages.push_back({wanted.name, old_version, wheel.package().version});
    step_.bytes += wheel.bytes();
    if (!wheel.has_native_code() && old != nullptr && has_native_code(*old))
      throw Rejected("it has no native code, so it cannot do what " + old->label() + " does");
    if (!wheel.has_native_code() && is_named && install_.needs_native_code)
      throw Rejected("it does not bring the library along");
    try {
      add_edits(step_.edits, tools_.staging.put(wheel, site_));
    } catch (const BadInput& error) {
      throw Rejected(error.what());
    }
  }

  // An installed package is replaced only because a fetched one requires it. Even then the install must be of
  // torch or include dependencies, or else no other package may require it.
  bool may_replace(const Need& need, const World& now) const {
    const std::string& name = need.requirement.name;
    if (name == "torch" || is_fetched(name) || !is_fetched(need.by->name)) return false;
    if (fetched_[0].name == "torch" || install_.aim == Install::Aim::resolve ||
        install_.aim == Install::Aim::upgrade)
      return true;
    return std::ranges::all_of(installs::needs_for(name, now.installs(), now.marker_facts()),
                               [&](const Need& other) { return is_fetched(other.by->name); });
  }

  // The releases that all its dependants allow; or the lock's release, if that is one of them.
  Requirement wanted_for(const Need& need, const World& now) const {
    Requirement wanted = need.requirement;
    Strings specifiers;
    for (const Need& other : installs::needs_for(wanted.name, now.installs(), now.marker_facts())) {
      if (!other.requirement.specifier.empty() && (other.is_met() || is_fetched(other.by->name)))
        base::add_once(specifiers, other.requirement.specifier);
    }
    wanted.specifier = base::join(specifiers, ",");
    for (const LockedPackage& locked : locked_) {
      if (locked.name == wanted.name && installs::satisfies(locked.version, wanted.specifier) == true)
        wanted.specifier = "==" + locked.version;
    }
    return wanted;
  }

  [[noreturn]] void reject_for(const Need& need) const {
    const std::string who = need.by->name == fetched_[0].name ? "it" : need.by->label();
    const std::string why = who + " requires " + need.requirement.text();
    // If a candidate asks for an earlier torch, so will its earlier releases.
    const bool asks_for_earlier_torch = need.requirement.name == "torch" && need.installed != nullptr &&
                                        is_fetched(need.by->name) && !is_fetched("torch") &&
                                        asks_for_earlier_release(need);
    if (!asks_for_earlier_torch) throw Rejected(why);
    Rejected rejected(why + ", so no earlier release was tried");
    rejected.rules_out_earlier_releases = true;
    throw Rejected(rejected);
  }

  // Throws if a requirement is unmet that no further wheel may meet.
  Requirements wheels_to_add() const {
    const World now = tools_.staging.world();
    Requirements more;
    for (const Need& need : all_unmet(now)) {
      if (unmet_before_.contains(key_of(need))) continue;
      const bool may_add = need.installed == nullptr && need.requirement.name != "torch";
      if (!may_add && !may_replace(need, now)) reject_for(need);
      if (std::ranges::count(more, need.requirement.name, &Requirement::name) == 0)
        more.push_back(wanted_for(need, now));
    }
    return more;
  }

  // One that was installed by hand stays out of the project, and one that the lock has already needs nothing.
  std::vector<installs::PackageId> releases_to_lock(std::vector<installs::PackageId> named) const {
    std::erase_if(named, [&](const installs::PackageId& release) {
      const std::string versions = versions_in(locked_, release.name);
      if (versions.empty()) return installs::find_package(release.name, before_.installs()) != nullptr;
      return std::ranges::any_of(locked_, [&](const LockedPackage& one) {
        return one.name == release.name && one.version == release.version;
      });
    });
    return named;
  }

  void lock(const std::vector<installs::PackageId>& named) {
    const std::vector<installs::PackageId> releases = releases_to_lock(named);
    const Project& project = *install_.installer.project;
    goes_through_project_ = !releases.empty();
    if (!goes_through_project_) return;
    if (!project.has_program()) {
      step_.only_by_hand = "the next sync of this project would undo it, and " + project.program +
                           " is not on PATH to change " + base::base_name(project.lock_file());
      return;
    }
    project_->pin(releases);
    const LockedPackages before = std::exchange(locked_, project_->locked());
    step_.locked = changes_between(before, locked_);
    step_.project = project.directory;
    add_edits(step_.edits, project_->edits());
    add_wheels_moved_by_lock();
  }

  // The next sync will install whatever else has moved in the lock, so that is tried too.
  void add_wheels_moved_by_lock() {
    for (const PackageChange& change : step_.locked) {
      const installs::Package* old = installs::find_package(change.name, before_.installs());
      const auto now = std::ranges::find(locked_, change.name, &LockedPackage::name);
      if (old == nullptr || now == locked_.end() || is_fetched(change.name) || now->version != change.after ||
          old->version == change.after)
        continue;
      if (change.name == "torch") throw Rejected("the project's lock would move torch to " + change.after);
      add_wheel(installs::releases_of(change.name, "==" + change.after), false);
    }
  }

  void add_command_by_hand(const std::vector<installs::PackageId>& named) {
    Install by_hand{install_.installer, install_.aim, by_hand_, install_.index};
    if (install_.aim != Install::Aim::restore && install_.aim != Install::Aim::swap)
      by_hand.aim = Install::Aim::add;
    if (goes_through_project_ || install_.aim == Install::Aim::restore) {
      Install of_project = by_hand;
      of_project.requirements.resize(named.size());
      by_hand.project_command = project_command_for(of_project, tools_.real.marker_facts());
    }
    step_.fix.changes.emplace_back(by_hand);
  }

  const WheelTools& tools_;
  const Install& install_;
  PlanStep& step_;
  const std::string site_;
  const World before_;
  std::set<std::string> unmet_before_;  // by key_of()
  std::optional<ProjectCopy> project_;
  LockedPackages locked_;
  bool goes_through_project_ = false;
  std::vector<installs::PackageId> fetched_;
  Requirements by_hand_;
};

}  // namespace

// A package that is there is replaced where it lies, unless that is in a virtual environment's base.
std::string site_for(const World& real, const Install& install) {
  const installs::Interpreter& interpreter = real.interpreter();
  if (!install.installer.target.empty()) throw Rejected("repair does not change a directory on PYTHONPATH");
  if (install.installer.is_for_user) return base::real_path(interpreter.user_site);
  Strings sites = interpreter.site_directories();
  std::erase_if(sites, [&](const std::string& site) { return !base::is_within(site, interpreter.prefix); });
  if (sites.empty()) throw Rejected("the environment has no site directory");
  const installs::Package* old = installs::find_package(install.requirements.at(0).name, real.installs());
  const auto has_it = std::ranges::find_if(
      sites, [&](const std::string& site) { return old != nullptr && base::same_file(site, old->home); });
  return has_it == sites.end() ? sites[0] : *has_it;
}

void add_wheels(const WheelTools& tools, const Install& install, PlanStep& step) {
  WheelStep(tools, install, step).run();
}

}  // namespace torchguard::tool
