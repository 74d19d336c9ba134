#include "tool/repair/targets.hpp"

#include "base/files.hpp"
#include "installs/catalogue.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {
namespace {

// As probe.py takes them: a module by its name, and a file by its path below the import path or the prefix.
Strings ways_to(const std::string& file, const World& world) {
  std::string below = file;
  for (const std::string& home : Strings{world.facts().prefix} + world.import_path()) {
    for (const std::string& top : {home, base::real_path(home)}) {
      if (base::is_within(file, top) && file != top) below = file.substr(top.size() + 1);
    }
  }
  const std::string stem = below.substr(0, below.find('.', below.rfind('/') + 1));
  const bool is_module =
      !base::contains(below, "/") || (!base::exists(file) && !base::base_name(file).starts_with("lib"));
  const Strings itself = {is_module ? base::replace_all(stem, "/", ".") : below};
  return std::ranges::any_of(world.search().probe(file)->elf.needed, is_torch_library) &&
                 !world.torch().directory.empty()
             ? Strings{"torch"} + itself
             : itself;
}

Strings imports_of(const Fault& fault, const World& world) {
  const std::string file = fault.affects.empty() ? "" : fault.affects[0];
  const installs::Package* package = installs::find_package(fault.package.name, world.installs());
  Strings tops = package != nullptr ? installs::top_modules(*package) : Strings();
  std::erase_if(tops, [](const std::string& top) {
    return base::matches_any(installs::catalogue().scan.not_for_users, top);
  });
  const std::string holder = base::import_name(file);
  if (!holder.empty() && base::exists(base::site_directory(file) + "/" + holder + "/__init__.py"))
    tops = {holder};
  if (fault.code == Code::shadowed_package) tops = {fault.package.name};
  return (tops.empty() ? Strings() : Strings{base::replace_all(tops[0], "/", ".")}) +
         (file.empty() ? Strings() : ways_to(file, world));
}

}  // namespace

std::vector<TrialSetup> targets_for(const Faults& scanned, const World& world, const TrialSetup& pattern) {
  std::vector<installs::PackageId> packages;
  std::vector<TrialSetup> targets;
  for (const Fault& fault : scanned) {
    const Strings modules = fault.is_error() ? imports_of(fault, world) : Strings();
    if (modules.empty()) continue;
    base::add_once(packages, fault.package);
    if (targets.size() < packages.size()) {
      TrialSetup& target = targets.emplace_back(pattern);
      target.command = target.modules = {};
    }
    for (const std::string& module : modules)
      base::add_once(targets[std::ranges::find(packages, fault.package) - packages.begin()].modules, module);
  }
  return targets;
}

}  // namespace torchguard::tool
