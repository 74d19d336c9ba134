#include "tool/repair/candidate.hpp"

#include <set>
#include "base/files.hpp"
#include "installs/conda.hpp"
#include "installs/versions.hpp"
#include "tool/diagnose/cures/installers.hpp"
#include "tool/launch/terminal.hpp"

namespace torchguard::tool {
namespace {

std::vector<installs::Need> all_unmet(const World& world) {
  std::vector<installs::Need> unmet;
  for (const installs::Site* site : world.installs()) {
    for (const installs::Package& package : site->packages()) {
      if (installs::find_package(package.name, world.installs()) == &package)
        std::ranges::move(world.unmet_requirements(&package), std::back_inserter(unmet));
    }
  }
  return unmet;
}

// What the user left out before, or lived with, is not the candidate's doing.
std::string key_of(const installs::Need& need) {
  return need.installed == nullptr ? need.by->name + " " + need.requirement.name
                                   : need.by->label() + " " + need.installed->label();
}

bool asks_for_less(const installs::Need& need) {
  return std::ranges::any_of(base::split(need.requirement.specifier, ","), [&](const std::string& clause) {
    const std::string bound = base::replace_all(clause.substr(clause.find_first_not_of("<>=!~")), ".*", "");
    return !clause.starts_with('>') && !clause.starts_with('!') &&
           installs::satisfies(need.installed->version, clause) == false &&
           installs::satisfies(need.installed->version, ">=" + bound) == true;
  });
}

std::string change_text(const installs::Package* old, const installs::Package& now) {
  return old == nullptr                ? now.label() + " (new)"
         : old->version == now.version ? now.label() + " (again)"
                                       : old->label() + " -> " + now.version;
}

bool has_native_code(const installs::Package& package) {
  return std::ranges::any_of(package.site->libraries(),
                             [&](const auto& entry) { return entry.second.package == &package; });
}

}  // namespace

Candidate::~Candidate() {
  try {
    for (auto snapshot = snapshots_.rbegin(); snapshot != snapshots_.rend(); ++snapshot) snapshot->restore();
  } catch (const std::exception&
               error) {  // later trials may then mislead, but the last is in the real environment
    tell(error.what());
  }
}

void Candidate::add_wheel(const Install& install, const std::string& requirement) {
  const StagedWheel& wheel =
      step_.wheels.emplace_back(fetch_wheel(install, requirement, rehearsal_.new_directory()));
  const installs::Package* old = installs::find_package(wheel.package().name, before_.installs());
  labels_.push_back(wheel.package().label());
  step_.changes.push_back(change_text(old, wheel.package()));
  step_.bytes += wheel.bytes();
  if (old != nullptr && (!old->is_wheel() || old->origin == installs::Origin::editable))
    throw Rejected("it would replace " + old->label() + ", which is no plain wheel");
  if (old != nullptr && has_native_code(*old) && !wheel.has_native_code())
    throw Rejected("it has no native code, so it cannot do what " + old->label() + " does");
  snapshots_.push_back(rehearsal_.put(wheel, step_.site));
}

void Candidate::add_wheels(const Install& install, const std::string& site) {
  constexpr size_t kMostWheels = 40;
  step_.site = site;
  std::set<std::string> known;
  for (const installs::Need& need : all_unmet(before_)) known.insert(key_of(need));
  for (const installs::Requirement& requirement : install.requirements) {
    if (step_.wheels.empty() || requirement.name != "torch") add_wheel(install, requirement.argument());
  }
  // Only torch takes other packages along: those that it pins.
  const bool moves_torch = step_.wheels[0].package().name == "torch";
  for (size_t done = 0; done < step_.wheels.size();) {
    done = step_.wheels.size();
    const World now = rehearsal_.world();
    std::vector<installs::Need> unmet = all_unmet(now);
    std::erase_if(unmet, [&](const installs::Need& need) { return known.contains(key_of(need)); });
    for (const installs::Need& need : unmet) {
      const bool is_torch = need.requirement.name == "torch";
      if (!is_torch && (need.installed == nullptr || (moves_torch && has_package(need.by->label()) &&
                                                      !has_package(need.installed->label()))))
        continue;
      const std::string why =
          (need.by->label() == labels_[0] ? "it" : need.by->label()) + " requires " + need.requirement.text();
      if (is_torch && need.installed != nullptr && asks_for_less(need)) throw ForEarlierTorch(why);
      throw Rejected(why);
    }
    if (done + unmet.size() > kMostWheels)
      throw Rejected("it needs more than " + std::to_string(kMostWheels) + " other packages");
    for (const installs::Need& need : unmet) {
      if (!has_package(need.requirement.name)) add_wheel({install.installer}, need.requirement.text());
    }
  }
  Install by_hand = install;
  by_hand.requirements.clear();
  if (install.aim != Install::Aim::restore && install.aim != Install::Aim::swap)
    by_hand.aim = Install::Aim::add;
  for (const StagedWheel& wheel : step_.wheels)
    by_hand.requirements.push_back(
        wheel.package().url.empty()
            ? installs::releases_of(wheel.package().name, "==" + wheel.package().version)
            : install.requirements[0]);
  step_.cure = {{by_hand}};
  if (install.installer.lock != Installer::Lock::none) step_.wheels.clear();
}

void Candidate::run_commands(const Cure& cure) {
  const std::string prefix = rehearsal_.into(base::real_path(real_.facts().prefix));
  const std::vector<installs::Package> old = installs::conda_packages(prefix);
  step_.cure = {cure.changes};
  Install& last = std::get<Install>(step_.cure.changes.back());
  labels_ = {last.requirements[0].argument()};
  snapshots_.push_back(rehearsal_.prepare(footprint_of({}, prefix)));
  for (Install install : cure.all<Install>()) {
    Installer& by = install.installer;
    by.home = rehearsal_.into(by.home);
    if (by.manager == installs::Manager::pip) by.program[0] = rehearsal_.into(by.program[0]);
    if (by.home != prefix && !base::is_within(by.home.empty() ? by.program[0] : by.home, prefix))
      throw Rejected("it is of another environment");
    run_installer(install);
  }
  last.stale_cache.clear();
  // The real run is held to the builds that the solver chose for the copy.
  const std::vector<installs::Package> now = installs::conda_packages(prefix);
  Requirements pins;
  bool is_restored = false;
  labels_.clear();
  for (const installs::Package& package : now) {
    const auto was = std::ranges::find(old, package.name, &installs::Package::name);
    const bool is_same = was != old.end() && conda_pin(*was).text() == conda_pin(package).text();
    is_restored = is_restored || (is_same && last.requirements[0].text() == conda_pin(package).text());
    if (is_same && last.requirements[0].text() != conda_pin(package).text()) continue;
    pins.push_back(conda_pin(package));
    labels_.push_back(package.label());
    step_.changes.push_back(change_text(was == old.end() ? nullptr : &*was, package));
  }
  for (const installs::Package& package : old) {
    if (std::ranges::count(now, package.name, &installs::Package::name) == 0)
      step_.changes.push_back(package.label() + " (removed)");
  }
  if (pins.empty()) throw Rejected("conda finds nothing to change");
  if (const std::string torch = rehearsal_.world().torch().version;
      !is_restored && torch != real_.torch().version)
    throw Rejected("conda would replace " + real_.torch().label());
  last.requirements = pins;
}

// By its label, or its name.
bool Candidate::has_package(const std::string& label) const {
  return std::ranges::any_of(
      labels_, [&](const std::string& own) { return own == label || own.starts_with(label + " "); });
}

bool Candidate::has(const Fault& fault) const {
  const World now = rehearsal_.world();
  const std::string& file =
      fault.culprit.starts_with('/') || fault.files.empty() ? fault.culprit : fault.files[0];
  const installs::Package* owner = now.disk().installed.owner_of(rehearsal_.into(file));
  return owner != nullptr && has_package(owner->label());
}

Scanned Candidate::check_on_paper(const Scanned& before) const {
  Scanned after = rehearsal_.scan();
  for (const Fault& fault : after.faults) {
    const bool is_of_its_build = base::includes(
        std::array{Code::version_mismatch, Code::cxx_abi, Code::undefined_symbol, Code::bad_file},
        fault.code);
    if (fault.is_error() && is_of_its_build && has_package(fault.package.label()))
      throw Rejected(fault.summary);
  }
  for (const auto& [package, file] : made_worse(before, after)) {
    if (!has_package(package))
      throw Rejected("it would break " + package + " (" + base::base_name(file) + ")");
  }
  return after;
}

}  // namespace torchguard::tool
