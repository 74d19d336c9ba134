#include "tool/world/modules.hpp"

#include "installs/catalogue.hpp"

namespace torchguard::tool {

std::string module_in(const std::string& entry, const std::string& name) {
  std::string stem = base::join_path(entry, base::replace_all(name, ".", "/"));
  if (base::exists(stem + "/__init__.py")) return stem;
  if (base::exists(stem + ".py")) return stem + ".py";
  const Strings compiled = base::expand_glob(base::escape_glob(stem) + ".*so");
  if (!compiled.empty()) return compiled[0];
  return base::is_directory(stem) ? stem : "";
}

std::string find_module(const World& world, const std::string& name) {
  std::string bare_directory;  // a namespace package, which loses to a regular package in a later entry
  for (const std::string& entry : world.import_path()) {
    std::string path = module_in(entry, name);
    if (path.empty()) continue;
    if (!base::is_directory(path) || base::exists(path + "/__init__.py")) return path;
    if (bare_directory.empty()) bare_directory = path;
  }
  return bare_directory;
}

const installs::Package* package_of_path(const World& world, const std::string& path) {
  std::string site;
  for (const std::string& entry : world.sites()) {
    if (path != entry && base::is_within(path, entry) && entry.size() > site.size()) site = entry;
  }
  const installs::Package* owner = nullptr;
  if (!site.empty()) owner = world.disk().installed.site(site).owner_of_module(path.substr(site.size() + 1));
  if (owner != nullptr || !base::site_directory(path).empty()) return owner;
  owner = world.owner_of(path);
  return owner != nullptr && owner->origin == installs::InstallSource::editable ? owner : nullptr;
}

const installs::Package* package_of_module(const World& world, std::string name) {
  for (;; name.resize(name.rfind('.'))) {
    if (const std::string path = find_module(world, name); !path.empty()) {
      // Many packages share a namespace.
      const bool is_namespace = base::is_directory(path) && !base::exists(path + "/__init__.py");
      return is_namespace ? nullptr : package_of_path(world, path);
    }
    if (!base::contains(name, ".")) return nullptr;
  }
}

Strings import_names(const installs::Package& package) {
  Strings names = installs::top_modules(package);
  std::erase_if(names, [](const std::string& top) {
    return base::matches_any(installs::catalogue().scan.not_for_users, top);
  });
  for (std::string& name : names) name = base::replace_all(name, "/", ".");
  const std::string own = base::replace_all(package.name, "-", "_");
  if (names.empty()) return {own};
  std::stable_partition(names.begin(), names.end(), [&](const std::string& name) { return name == own; });
  return names;
}

std::string main_module_of(const installs::Package& package) {
  const std::string path = module_in(package.home, import_names(package)[0]);
  return path.empty() ? package.metadata : path;
}

const installs::Package& as_installed(const World& world, const installs::Package& package) {
  if (package.site == nullptr || package.manager == installs::Manager::uv) return package;
  const installs::Package* conda = world.disk().installed.conda_record_of(package);
  return conda == nullptr ? package : *conda;
}

}  // namespace torchguard::tool
