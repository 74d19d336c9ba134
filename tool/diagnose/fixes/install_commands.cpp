#include "tool/diagnose/fixes/install_commands.hpp"

#include <unistd.h>

#include <set>

#include "installs/catalogue.hpp"
#include "installs/conda.hpp"
#include "installs/interpreter.hpp"
#include "installs/versions.hpp"
#include "tool/diagnose/fixes/installers.hpp"
#include "tool/diagnose/fixes/rebuild.hpp"
#include "tool/world/modules.hpp"

namespace torchguard::tool {
namespace {

using Aim = Install::Aim;
using installs::Manager;
using installs::Package;
using installs::releases_of;

Fix system_fix(Manager manager, const char* program, const installs::Requirement& wanted) {
  Strings command = {program};
  if (geteuid() != 0) command.insert(command.begin(), "sudo");
  return {{Install{{manager, command}, Aim::restore, {wanted}}}};
}

Fix reinstall_with_apt(const Package& package) {
  installs::Requirement wanted = releases_of(package.name);
  if (!package.version.empty()) wanted.specifier = "=" + package.version;
  return system_fix(Manager::dpkg, "apt-get", wanted);
}

Fix reinstall_with_dnf(const Package& package) {
  const char* program = base::exists("/usr/bin/dnf") ? "dnf" : "yum";
  if (package.home.empty()) return system_fix(Manager::rpm, program, releases_of(package.name));
  // This name comes from a dist-info. rpm has another for the package, but also knows it as
  // python3dist(NAME).
  return system_fix(Manager::rpm, program, releases_of("python3dist(" + package.name + ")"));
}

// For a wheel that no index has.
Fix reinstall_from_url(const World& world, const Package& package) {
  std::string source =
      package.url.starts_with("file://") ? source_path(package) : installs::without_credentials(package.url);
  // A URL that has lost its credentials cannot be fetched, and is not a file either.
  const bool is_same_url = source == package.url;
  if (source.ends_with(".whl")) {
    const bool is_available = is_same_url ? source.starts_with("http") : base::exists(source);
    if (is_available)
      return wheel_fix(world, package, Aim::restore, {installs::build_at(package.name, source)});
  }
  if (source.empty()) source = "where it came from";
  return advice("reinstall " + package.label() + " from " + source + "; PyPI does not have this build");
}

Fix reinstall_wheel(Process& process, const Package& package) {
  if (const Package* rival = conflicting_torch_dependency(process, package)) {
    return advice("keep what needs " + package.name + " in an environment of its own, or get its build for " +
                  rival->name + ": torch needs that wheel, and the two own the same files");
  }

  if (package.is_from_a_directory()) {
    if (const std::optional<Fix> again = rebuild(process.world, package)) return *again;
  }
  if (const auto index = installs::index_of(package))
    return wheel_fix(process.world, package, Aim::restore,
                     {releases_of(package.name, "==" + package.version)}, *index);
  return reinstall_from_url(process.world, package);
}

// conda links its files from a cache, so one that was damaged in place is damaged there too.
Fix reinstall_conda(const World& world, const Package& package, const std::string& damaged) {
  const std::string cached = installs::read_conda_record(package).cached;
  const bool is_cached = base::exists(cached + "/info/index.json");
  const bool is_stale = is_cached && base::is_within(damaged, package.home) &&
                        !base::is_within(package.home, cached) &&
                        base::same_file(cached + damaged.substr(package.home.size()), damaged);
  Install install = conda_fix(world, package, Aim::restore, {conda_pin(package)}).all<Install>().at(0);
  if (is_stale) install.stale_cache = cached;
  if ((is_cached && !is_stale) || install.installer.project ||
      !install.installer.program[0].ends_with("mamba"))
    return {{install}};
  // mamba's --force-reinstall fetches nothing: without the cache, it removes the package and then fails.
  install.aim = Aim::add;
  return {{Install{install.installer, Aim::remove, {releases_of(package.name)}}, install}};
}

// Whether PyPI's other releases can take its place.
bool can_move(const World& world, const Package& package) {
  return &package != world.torch().package && package.is_wheel() && installs::index_of(package) == "";
}

// The installer takes the newest that fits, so only clauses that keep it from that are worth repeating.
std::string with_upper_limits(const std::string& specifier, const std::string& more) {
  Strings clauses = base::split(specifier, ",");
  for (const std::string& clause : base::split(more, ",")) {
    if (!clause.starts_with('>')) base::add_once(clauses, clause);
  }
  const Strings all = clauses;
  const auto has_tighter_limit = [&](const std::string& clause) {
    if (!clause.starts_with('<') || clause.starts_with("<=")) return false;
    return std::ranges::any_of(all, [&](const std::string& other) {
      return other.starts_with('<') && installs::satisfies(other.substr(1), clause) == true;
    });
  };
  std::erase_if(clauses, has_tighter_limit);
  return base::join(clauses, ",");
}

// Narrows `wanted` to the releases that its installed users allow. A user that allows none of them, and is
// content with the installed release, is added to `conflicting`.
void narrow_to_what_users_allow(const World& world, installs::Requirement& wanted,
                                std::vector<const Package*>& conflicting) {
  for (const installs::Need& need :
       installs::needs_for(wanted.name, world.installs(), world.marker_facts())) {
    if (installs::can_be_met(wanted.specifier + "," + need.requirement.specifier)) {
      wanted.specifier = with_upper_limits(wanted.specifier, need.requirement.specifier);
    } else if (need.is_met()) {
      base::add_once(conflicting, need.by);
    }
  }
}

// Keeps conda from replacing a torch that it installed.
void add_conda_torch_pin(const World& world, Requirements& wanted) {
  if (world.torch().package == nullptr) return;
  const Package& torch = as_installed(world, *world.torch().package);
  if (!torch.build.empty()) wanted.push_back(conda_pin(torch));
}

}  // namespace

const Package* conflicting_torch_dependency(Process& process, const Package& package) {
  const Package* torch = process.world.torch().package;
  if (torch == nullptr || package.site == nullptr) return nullptr;
  std::set<std::string> needed;
  for (const installs::Need& need :
       installs::needs_of(*torch, process.world.installs(), process.world.marker_facts()))
    needed.insert(need.requirement.name);
  if (needed.contains(package.name)) return nullptr;
  const installs::Site& site = *package.site;
  for (const auto& [path, record] : site.libraries()) {
    if (record.package != &package) continue;
    for (const installs::RecordedFile* other : site.records_of(path)) {
      if (needed.contains(other->package->name)) return other->package;
    }
  }
  return nullptr;
}

Fix reinstall(Process& process, const Package* package, const std::string& otherwise) {
  if (package == nullptr) return advice(otherwise);
  if (package->is_wheel()) return reinstall_wheel(process, *package);
  if (package->has_conda_record()) return reinstall_conda(process.world, *package, "");
  // A package with a home is known only by its dist-info, whose name apt does not know.
  if (package->manager == Manager::dpkg && package->home.empty()) return reinstall_with_apt(*package);
  if (package->manager == Manager::rpm) return reinstall_with_dnf(*package);
  return advice("reinstall " + package->label());
}

Fix restore_file(Process& process, const std::string& file, const std::string& otherwise) {
  const Package* package = process.owner(file);
  if (package != nullptr && package->has_conda_record())
    return reinstall_conda(process.world, *package, base::real_path(file));
  return reinstall(process, package, otherwise);
}

Fix refit(Process& process, const std::string& file, const std::string& otherwise) {
  const Package* package = process.owner(file);
  if (std::optional<Fix> again = rebuild_if_built_here(process, package, file)) return *again;
  if (package != nullptr && package->is_wheel() && installs::index_of(*package))
    return reinstall(process, package);
  return advice(otherwise);
}

Fix install_beside(Process& process, const Package& neighbour, const Requirements& requirements,
                   bool with_dependencies) {
  if (neighbour.is_wheel()) {
    const Aim aim = with_dependencies ? Aim::resolve : Aim::add;
    return wheel_fix(process.world, neighbour, aim, requirements);
  }
  if (neighbour.has_conda_record()) return conda_fix(process.world, neighbour, Aim::add, requirements);
  return advice("install " + base::join(arguments_of(requirements), " "));
}

ReleaseChange change_releases(Process& process, const Package& neighbour, Requirements wanted) {
  const World& world = process.world;
  ReleaseChange move;
  bool needs_resolving = false;
  for (installs::Requirement& one : wanted) {
    if (installs::find_package(one.name, world.installs()) == nullptr) needs_resolving = true;
    narrow_to_what_users_allow(world, one, move.others);
  }
  const Package& installed = as_installed(world, neighbour);
  if (installed.has_conda_record()) {
    if (wanted[0].name == neighbour.name) wanted[0].name = installed.name;
    add_conda_torch_pin(world, wanted);
    move.fix = conda_fix(world, installed, Aim::resolve, wanted);
    return move;
  }
  for (const Package* other : move.others) {
    if (!can_move(world, *other)) return move;
    wanted.push_back(releases_of(other->name));
  }
  needs_resolving = needs_resolving || !move.others.empty();
  if (const Package* torch = world.torch().package; needs_resolving && torch != nullptr)
    wanted.push_back(releases_of("torch", "==" + torch->version));
  move.fix = install_beside(process, neighbour, wanted, needs_resolving);
  return move;
}

std::optional<Fix> upgrade(Process& process, const Package* package) {
  const World& world = process.world;
  const Package* torch = world.torch().package;
  if (package == nullptr || !can_move(world, *package)) return std::nullopt;
  Strings limits;
  Requirements pinning;  // the packages that pin it, and so must be upgraded with it
  for (const installs::Need& need :
       installs::needs_for(package->name, world.installs(), world.marker_facts())) {
    const std::string& specifier = need.requirement.specifier;
    if (!need.is_met()) continue;
    if (installs::satisfies("9999", specifier) == true) continue;  // it sets no upper limit
    if (!specifier.starts_with("==") || specifier.ends_with('*')) {
      base::add_once(limits, specifier);
    } else if (can_move(world, *need.by)) {
      pinning.push_back(releases_of(need.by->name));
    } else {
      return std::nullopt;
    }
  }
  Requirements wanted = {releases_of(package->name, base::join(limits, ","))};
  wanted.insert(wanted.end(), pinning.begin(), pinning.end());
  if (torch != nullptr) wanted.push_back(releases_of("torch", "==" + torch->version));
  Fix fix = wheel_fix(world, *package, Aim::upgrade, wanted);
  if (fix.all<Install>().empty() || !fix.all<Install>()[0].installer.target.empty()) return std::nullopt;
  fix.remark = "if it has a later release";
  return fix;
}

}  // namespace torchguard::tool
