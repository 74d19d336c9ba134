// A virtual environment links to its base's python3. When that becomes the next minor release, Python reads
// another directory of the environment, and finds nothing there.
#include "installs/torch_build.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/installers.hpp"
#include "tool/world/modules.hpp"

namespace torchguard::tool {
namespace {

// The packages of a site directory, without those that come with every environment.
std::vector<const installs::Package*> chosen_packages(const installs::Site& site) {
  std::vector<const installs::Package*> packages;
  for (const installs::Package& package : site.packages()) {
    if (!base::includes(Strings{"pip", "setuptools", "wheel"}, package.name) && installs::is_current(package))
      packages.push_back(&package);
  }
  return packages;
}

// Installs the same releases for this Python. There is no such fix unless all came from the default index.
std::optional<Fix> install_again(const World& world, const std::vector<const installs::Package*>& packages) {
  Requirements wanted;
  for (const installs::Package* package : packages) {
    if (!package->is_wheel() || installs::index_of(*package) != "") return std::nullopt;
    wanted.push_back(installs::releases_of(package->name, "==" + package->version));
  }
  const std::string site =
      world.real_path(world.facts().prefix) + "/lib/python" + world.facts().python + "/site-packages";
  const std::optional<Installer> by = wheel_installer(world, site, packages[0]->manager);
  if (!by) return std::nullopt;
  return Fix{{Install{*by, Install::Aim::resolve, wanted}}};
}

}  // namespace

Faults stale_environment(Process& process, const Inventory& /*inventory*/) {
  const World& world = process.world;
  const trace::ProcessRecord& facts = world.facts();
  if (facts.python.empty() || !base::exists(facts.prefix + "/pyvenv.cfg")) return {};
  const bool is_in_use = std::ranges::any_of(world.sites(), [&](const std::string& site) {
    return base::is_within(site, facts.prefix) && !chosen_packages(world.disk().installed.site(site)).empty();
  });
  const std::string missing = FailedImport(process).missing_module;
  for (const std::string& old :
       base::expand_glob(base::escape_glob(facts.prefix) + "/lib/python3.*/site-packages")) {
    if (!is_of_another_python(world, old) || base::includes(world.import_path(), old)) continue;
    const std::vector<const installs::Package*> packages = chosen_packages(world.disk().installed.site(old));
    // An environment that was filled again may keep the old directory.
    if (packages.empty() || (is_in_use && (missing.empty() || module_in(old, missing).empty()))) continue;
    const std::string made_for =
        base::base_name(base::directory_name(old)).substr(std::string_view("python").size());
    Fault fault{
        Code::stale_environment, kFatal,
        "this environment was made for Python " + made_for + ", and its interpreter is now " + facts.python,
        old};
    fault.package = {"python", facts.python};
    fault.add("not read", old + ", with " + base::count_of(packages.size(), "package"));
    if (!is_in_use) {
      if (const std::optional<Fix> again = install_again(world, packages)) fault.fixes.push_back(*again);
    }
    fault.fixes.push_back(advice("make the environment again; `pip freeze --path " + base::shell_quote(old) +
                                 "` lists what it had"));
    return {fault};
  }
  return {};
}

}  // namespace torchguard::tool
