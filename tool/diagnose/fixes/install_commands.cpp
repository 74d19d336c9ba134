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
  return {{Install{
      {manager, geteuid() == 0 ? Strings{program} : Strings{"sudo", program}}, Aim::restore, {wanted}}}};
}

Fix reinstall_wheel(Process& process, const Package& package) {
  if (const Package* rival = torchs_rival_of(process, package)) {
    return advice("keep what needs " + package.name + " in an environment of its own, or get its build for " +
                  rival->name + ": torch needs that wheel, and the two own the same files");
  }

  if (const std::optional<Fix> again =
          package.is_from_a_directory() ? rebuild(process.world, package) : std::nullopt)
    return *again;
  if (const auto index = installs::index_of(package))
    return wheel_fix(process.world, package, Aim::restore,
                     {releases_of(package.name, "==" + package.version)}, *index);
  const std::string source =
      package.url.starts_with("file://") ? source_path(package) : installs::without_credentials(package.url);
  if (source.ends_with(".whl") && (source != package.url ? base::exists(source) : source.starts_with("http")))
    return wheel_fix(process.world, package, Aim::restore, {installs::build_at(package.name, source)});
  return advice("reinstall " + package.label() + " from " + (source.empty() ? "where it came from" : source) +
                "; PyPI does not have this build");
}

// conda links its files from a cache, so one that was damaged in place is damaged there too.
Fix reinstall_conda(const World& world, const Package& package, const std::string& damaged) {
  const std::string cached = installs::read_conda_record(package).cached;
  const bool is_cached = base::exists(cached + "/info/index.json");
  const bool is_stale = is_cached && base::is_within(damaged, package.home) &&
                        !base::is_within(package.home, cached) &&
                        base::same_file(cached + damaged.substr(package.home.size()), damaged);
  Install install = conda_fix(world, package, Aim::restore, {conda_pin(package)}).all<Install>().at(0);
  install.stale_cache = is_stale ? cached : "";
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
  std::erase_if(clauses, [&](const std::string& clause) {
    return clause.starts_with('<') && std::ranges::any_of(all, [&](const std::string& other) {
             return other.starts_with('<') && installs::satisfies(other.substr(1), clause) == true &&
                    !clause.starts_with("<=");
           });
  });
  return base::join(clauses, ",");
}

}  // namespace

const Package* torchs_rival_of(Process& process, const Package& package) {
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
  switch (package == nullptr ? Manager::none : package->manager) {
    case Manager::pip:
    case Manager::uv: return reinstall_wheel(process, *package);
    case Manager::conda:
      if (package->build.empty()) break;  // only its dist-info is left
      return reinstall_conda(process.world, *package, "");
    case Manager::dpkg:
      if (!package->home.empty()) break;
      return system_fix(Manager::dpkg, "apt-get",
                        releases_of(package->name, package->version.empty() ? "" : "=" + package->version));
    case Manager::rpm:
      // rpm has another name for a package than its dist-info has, but knows this one too.
      return system_fix(
          Manager::rpm, base::exists("/usr/bin/dnf") ? "dnf" : "yum",
          releases_of(package->home.empty() ? package->name : "python3dist(" + package->name + ")"));
    case Manager::none: break;
  }
  return advice(package == nullptr ? otherwise : "reinstall " + package->label());
}

Fix restore_file(Process& process, const std::string& file, const std::string& otherwise) {
  const Package* package = process.owner(file);
  return package != nullptr && package->manager == Manager::conda && !package->build.empty()
             ? reinstall_conda(process.world, *package, base::real_path(file))
             : reinstall(process, package, otherwise);
}

Fix refit(Process& process, const std::string& file, const std::string& otherwise) {
  const Package* package = process.owner(file);
  if (std::optional<Fix> again = rebuild_own(process, package, file)) return *again;
  return package != nullptr && package->is_wheel() && installs::index_of(*package)
             ? reinstall(process, package)
             : advice(otherwise);
}

Fix install_beside(Process& process, const Package& neighbour, const Requirements& requirements,
                   bool with_dependencies) {
  if (neighbour.is_wheel())
    return wheel_fix(process.world, neighbour, with_dependencies ? Aim::resolve : Aim::add, requirements);
  if (neighbour.manager == Manager::conda && !neighbour.build.empty())
    return conda_fix(process.world, neighbour, Aim::add, requirements);
  return advice("install " + base::join(arguments_of(requirements), " "));
}

Move move_to(Process& process, const Package& neighbour, Requirements wanted) {
  const World& world = process.world;
  Move move;
  bool needs_resolving = false;
  for (installs::Requirement& one : wanted) {
    needs_resolving = needs_resolving || installs::find_package(one.name, world.installs()) == nullptr;
    for (const installs::Need& need : installs::needs_for(one.name, world.installs(), world.marker_facts())) {
      if (installs::can_be_met(one.specifier + "," + need.requirement.specifier)) {
        one.specifier = with_upper_limits(one.specifier, need.requirement.specifier);
      } else if (need.is_met()) {
        base::add_once(move.others, need.by);
      }
    }
  }
  const Package& installed = as_installed(world, neighbour);
  if (installed.manager == Manager::conda && !installed.build.empty()) {
    if (wanted[0].name == neighbour.name) wanted[0].name = installed.name;
    const Package* torch =
        world.torch().package == nullptr ? nullptr : &as_installed(world, *world.torch().package);
    if (torch != nullptr && !torch->build.empty()) wanted.push_back(conda_pin(*torch));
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
  Requirements with_it;  // those that pin it
  for (const installs::Need& need :
       installs::needs_for(package->name, world.installs(), world.marker_facts())) {
    const std::string& specifier = need.requirement.specifier;
    if (!need.is_met() || installs::satisfies("9999", specifier) == true) continue;
    if (!specifier.starts_with("==") || specifier.ends_with('*')) {
      base::add_once(limits, specifier);
    } else if (can_move(world, *need.by)) {
      with_it.push_back(releases_of(need.by->name));
    } else {
      return std::nullopt;
    }
  }
  Requirements wanted = {releases_of(package->name, base::join(limits, ","))};
  wanted.insert(wanted.end(), with_it.begin(), with_it.end());
  if (torch != nullptr) wanted.push_back(releases_of("torch", "==" + torch->version));
  Fix fix = wheel_fix(world, *package, Aim::upgrade, wanted);
  if (fix.all<Install>().empty() || !fix.all<Install>()[0].installer.target.empty()) return std::nullopt;
  fix.remark = "if it has a later release";
  return fix;
}

}  // namespace torchguard::tool
