#include "tool/diagnose/fixes/fit_to_torch.hpp"

#include "base/files.hpp"
#include "installs/catalogue.hpp"
#include "installs/versions.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"
#include "tool/diagnose/fixes/installers.hpp"
#include "tool/diagnose/fixes/rebuild.hpp"

namespace torchguard::tool {
namespace {

std::string public_version(const installs::Package& package) {
  return package.version.substr(0, package.version.find('+'));
}

bool is_in_torchs_index(const installs::Package& package) {
  return base::matches_any(installs::catalogue().index.packages, package.name);
}

// Puts a rebuild and the wheel from an index in order. The first fix is a command wherever there is a safe
// one.
Fixes builds_that_fit(Process& process, const installs::Package& package, const std::string& file,
                      const std::optional<Fix>& from_index) {
  const bool wants_another = !unmet_torch_requirement(process, &package).empty();
  const bool can_rebuild = !wants_another || package.is_from_a_directory();
  std::optional<Fix> from_source;
  if (can_rebuild) from_source = rebuild_if_built_here(process, &package, file);
  Fixes fixes;
  if (from_source) fixes.push_back(*from_source);
  if (from_index) fixes.push_back(*from_index);
  if (from_source || !can_rebuild) return fixes;
  // Nothing shows that it was compiled here, so a rebuild comes last.
  from_source = rebuild(process.world, package);
  if (!from_source) return fixes;
  from_source->remark = "if it was built from source; if it is a vendor's, ask the vendor's index";
  fixes.push_back(*from_source);
  return fixes;
}

// Installs one of these releases of the package, and keeps torch as it is. Nothing if no command is safe.
std::optional<Fix> install_with_torch_pinned(const World& world, const installs::Package& package,
                                             const std::string& releases, Install::Aim aim,
                                             const std::string& index) {
  const Requirements wanted = {installs::releases_of(package.name, releases),
                               installs::releases_of("torch", "==" + world.torch().version)};
  Fix fix = wheel_fix(world, package, aim, wanted, index);
  if (fix.all<Install>().empty()) return std::nullopt;
  return fix;
}

std::optional<Fix> wheel_that_fits(Process& process, const installs::Package& package, Age age) {
  const World& world = process.world;
  const installs::TorchBuild& torch = world.torch();
  if (!package.is_wheel() || package.is_from_a_directory()) return std::nullopt;
  if (!torch.is_from_an_index() || package.home != torch.package->home) return std::nullopt;
  const std::string index = installs::index_of(*torch.package).value_or("");
  if (!index.empty() && !is_in_torchs_index(package)) return std::nullopt;

  const std::string matching = installs::companion_releases(package.name, torch.version);
  if (!matching.empty() && installs::satisfies(package.version, matching) == false)
    return install_with_torch_pinned(world, package, matching, Install::Aim::resolve, index);
  // Its releases say which torch they are for, so the installer can pick the one that fits.
  if (!unmet_torch_requirement(process, &package).empty())
    return install_with_torch_pinned(world, package, "", Install::Aim::upgrade, index);
  if (is_in_torchs_index(package) && installs::index_of(package) != index)
    return wheel_fix(world, package, Install::Aim::swap,
                     {installs::releases_of(package.name, "==" + public_version(package))}, index);
  if (age == Age::may_be_too_old && index.empty()) return upgrade(process, &package);
  if (age != Age::too_new || !matching.empty() || !installs::index_of(package)) return std::nullopt;
  std::optional<Fix> earlier =
      install_with_torch_pinned(world, package, "<" + public_version(package), Install::Aim::resolve, index);
  if (earlier) earlier->remark = "it may take a still earlier release";
  return earlier;
}

std::optional<Fix> conda_build_that_fits(Process& process, const std::string& file) {
  const Strings& files = process.world.torch_files();
  if (files.empty()) return std::nullopt;
  const installs::Package* torch = process.owner(files[0]);
  const installs::Package* owner = process.owner(file);
  if (torch == nullptr || owner == nullptr || torch->manager != installs::Manager::conda ||
      owner->manager != installs::Manager::conda)
    return std::nullopt;
  return conda_fix(process.world, *owner, Install::Aim::resolve,
                   {installs::releases_of(owner->name), conda_pin(*torch)});
}

// This is advice and not a command, because other packages may be built for the present torch without saying
// so.
std::optional<Fix> torch_that_fits(Process& process, const installs::Package& package, Age age) {
  std::string wanted = unmet_torch_requirement(process, &package);
  if (!process.world.torch().is_from_an_index() || (wanted.empty() && age != Age::too_new))
    return std::nullopt;
  if (wanted.empty()) wanted = "a later torch";
  return advice("or keep " + package.label() + ", and install " + wanted +
                " and the releases of its other extensions for that");
}

Fix advise_build_for(const installs::TorchBuild& torch, const installs::Package& package) {
  const bool is_a_vendors =
      torch.package != nullptr && torch.package->is_wheel() && !torch.is_from_an_index();
  if (is_a_vendors)
    return advice("build " + package.name + " from source, or get it from the maker of this " +
                  torch.label() + "; PyPI's does not fit it");
  return advice("install the " + package.name + " that was built for " + torch.label() +
                ", or rebuild it from source");
}

}  // namespace

std::string unmet_torch_requirement(Process& process, const installs::Package* package) {
  for (const installs::Need& unmet : process.world.unmet_requirements(package)) {
    if (unmet.requirement.name == "torch" && unmet.installed != nullptr) return unmet.requirement.text();
  }
  return "";
}

Fixes fit_to_torch(Process& process, const installs::Package* package, const std::string& file, Age age) {
  const installs::TorchBuild& torch = process.world.torch();
  if (package == nullptr || package->version.empty())
    return {advice("rebuild " + base::base_name(file) + " against " + torch.label())};
  Fixes fixes = builds_that_fit(process, *package, file, wheel_that_fits(process, *package, age));
  if (const std::optional<Fix> from_conda = conda_build_that_fits(process, file))
    fixes.push_back(*from_conda);
  fixes.push_back(advise_build_for(torch, *package));
  if (const std::optional<Fix> other = torch_that_fits(process, *package, age)) fixes.push_back(*other);
  return fixes;
}

}  // namespace torchguard::tool
