#include "tool/diagnose/cures/fit_to_torch.hpp"

#include "base/files.hpp"
#include "installs/catalogue.hpp"
#include "installs/versions.hpp"
#include "tool/diagnose/cures/install_commands.hpp"
#include "tool/diagnose/cures/installers.hpp"

namespace torchguard::tool {
namespace {

std::string public_version(const installs::Package& package) {
  return package.version.substr(0, package.version.find('+'));
}

bool is_in_torchs_index(const installs::Package& package) {
  return base::matches_any(installs::catalogue().index.packages, package.name);
}

std::optional<Cure> rebuild(const World& world, const installs::Package& package) {
  if (!installs::has_plain_linux_tag(package) || installs::is_editable(package)) return std::nullopt;
  if (base::is_directory(source_path(package)))
    return wheel_cure(world, package, Install::Aim::rebuild,
                      {installs::build_at(package.name, source_path(package))});
  // PyPI has no sources of torch's own packages.
  if (!package.url.empty() || is_in_torchs_index(package)) return std::nullopt;
  Cure cure = wheel_cure(world, package, Install::Aim::rebuild,
                         {installs::releases_of(package.name, "==" + public_version(package))});
  cure.remark = "if it was built from source; if it is a vendor's, ask the vendor's index";
  return cure;
}

// Its assertions name the headers that it was compiled with.
bool was_compiled_here(Process& process, const installs::Package& package, const std::string& file) {
  const World& world = process.world;
  return !world.torch().is_from_an_index() || !package.url.empty() ||
         !world.disk()
              .constant_in(world.located(file), process.library(file), world.torch().directory + "/include/")
              .empty();
}

std::optional<Cure> wheel_that_fits(Process& process, const installs::Package& package, Age age) {
  using Aim = Install::Aim;
  const World& world = process.world;
  const installs::TorchBuild& torch = world.torch();
  if (!package.is_wheel()) return std::nullopt;
  const bool wants_another = !unmet_torch_requirement(process, &package).empty();

  if (!torch.is_from_an_index() || package.home != torch.package->home) return std::nullopt;
  const std::string index = installs::index_of(*torch.package).value_or("");
  if (!index.empty() && !is_in_torchs_index(package)) return std::nullopt;
  const auto one_of = [&](const std::string& releases, Aim aim) -> std::optional<Cure> {
    Cure cure = wheel_cure(
        world, package, aim,
        {installs::releases_of(package.name, releases), installs::releases_of("torch", "==" + torch.version)},
        index);
    return cure.all<Install>().empty() ? std::nullopt : std::optional(cure);
  };
  const std::string matching = installs::companion_releases(package.name, torch.version);
  if (!matching.empty() && installs::satisfies(package.version, matching) == false)
    return one_of(matching, Aim::resolve);
  // Its releases say which torch they are for, so the installer can pick the one that fits.
  if (wants_another) return one_of("", Aim::upgrade);
  if (is_in_torchs_index(package) && installs::index_of(package) != index)
    return wheel_cure(world, package, Aim::swap,
                      {installs::releases_of(package.name, "==" + public_version(package))}, index);
  if (age == Age::may_be_too_old) return index.empty() ? upgrade(process, &package) : std::nullopt;
  std::optional<Cure> earlier = age == Age::too_new && matching.empty() && installs::index_of(package)
                                    ? one_of("<" + public_version(package), Aim::resolve)
                                    : std::nullopt;
  if (earlier) earlier->remark = "it may take a still earlier release";
  return earlier;
}

std::optional<Cure> conda_build_that_fits(Process& process, const std::string& file) {
  const Strings& files = process.world.torch_files();
  const installs::Package* torch = files.empty() ? nullptr : process.owner(files[0]);
  const installs::Package* owner = process.owner(file);
  if (torch == nullptr || owner == nullptr || torch->manager != installs::Manager::conda ||
      owner->manager != installs::Manager::conda)
    return std::nullopt;
  return conda_cure(process.world, *owner, Install::Aim::resolve,
                    {installs::releases_of(owner->name), conda_pin(*torch)});
}

// It is in words: other packages may be built for the present torch without saying so.
std::optional<Cure> torch_that_fits(Process& process, const installs::Package& package, Age age) {
  const std::string wanted = unmet_torch_requirement(process, &package);
  if (!process.world.torch().is_from_an_index() || (wanted.empty() && age != Age::too_new))
    return std::nullopt;
  return advice("or keep " + package.label() + ", and install " +
                (wanted.empty() ? "a later torch" : wanted) +
                " and the releases of its other extensions for that");
}

}  // namespace

std::string unmet_torch_requirement(Process& process, const installs::Package* package) {
  for (const installs::Need& unmet : process.world.unmet_requirements(package)) {
    if (unmet.requirement.name == "torch" && unmet.installed != nullptr) return unmet.requirement.text();
  }
  return "";
}

Cures fit_to_torch(Process& process, const installs::Package* package, const std::string& file, Age age) {
  const installs::TorchBuild& torch = process.world.torch();
  if (package == nullptr || package->version.empty())
    return {advice("rebuild " + base::base_name(file) + " against " + torch.label())};
  Cures cures;
  std::optional<Cure> from_index = wheel_that_fits(process, *package, age);
  std::optional<Cure> from_source = package->is_wheel() && unmet_torch_requirement(process, package).empty()
                                        ? rebuild(process.world, *package)
                                        : std::nullopt;
  const bool builds_first = from_source && was_compiled_here(process, *package, file);
  for (const auto& cure : {builds_first ? from_source : from_index, builds_first ? std::nullopt : from_source,
                           conda_build_that_fits(process, file)}) {
    if (cure) cures.push_back(*cure);
  }
  const bool is_a_vendors =
      torch.package != nullptr && torch.package->is_wheel() && !torch.is_from_an_index();
  cures.push_back(advice(is_a_vendors
                             ? "build " + package->name + " from source, or get it from the maker of this " +
                                   torch.label() + "; PyPI's does not fit it"
                             : "install the " + package->name + " that was built for " + torch.label() +
                                   ", or rebuild it from source"));
  if (const std::optional<Cure> other = torch_that_fits(process, *package, age)) cures.push_back(*other);
  return cures;
}

}  // namespace torchguard::tool
