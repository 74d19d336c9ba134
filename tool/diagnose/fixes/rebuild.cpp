#include "tool/diagnose/fixes/rebuild.hpp"

#include <cstring>

#include "installs/catalogue.hpp"
#include "tool/diagnose/fixes/installers.hpp"

namespace torchguard::tool {
namespace {

std::optional<Fix> rebuild_from_directory(const World& world, const installs::Package& package) {
  const std::string source = installs::source_path(package);
  if (!base::is_directory(source)) return std::nullopt;
  Fix fix = wheel_fix(world, package, Install::Aim::rebuild, {installs::build_at(package.name, source)});
  if (auto* install = std::get_if<Install>(&fix.changes.at(0)))
    install->is_editable = package.origin == installs::InstallSource::editable;
  if (base::is_directory(source + "/build"))
    fix.remark = "if that compiles nothing, the objects in its build directory are stale";
  return fix;
}

// A library's assertions and debug data name the files that it was compiled from.
bool names_a_local_build(const World& world, const std::string& file) {
  const base::MappedFile mapped(world.located(file));
  Strings signs = installs::catalogue().sdist_directories;
  if (!world.torch().directory.empty()) signs.push_back(world.torch().directory + "/include/");
  return std::ranges::any_of(signs, [&](const std::string& sign) {
    const std::string_view bytes = mapped.bytes();
    return !bytes.empty() && memmem(bytes.data(), bytes.size(), sign.data(), sign.size()) != nullptr;
  });
}

bool is_in_cache(const World& world, const installs::BuildCache& cache, const std::string& file) {
  const std::string named = world.variable(cache.variable);
  return std::ranges::any_of(base::ancestors(file), [&](const std::string& root) {
    const bool is_root = base::glob_match(cache.usual, root) ||
                         (!named.empty() && base::same_file(root, world.located(named)));
    return is_root && base::matches_any(cache.entries, file.substr(root.size()));
  });
}

// What to remove from the cache. A variable may name a directory that holds other things, so a whole
// directory is removed only if it is plainly that of this file's build.
std::string entry_of(const installs::BuildCache& cache, const std::string& file) {
  std::string directory = base::directory_name(file);
  const bool is_its_build = base::base_name(file).starts_with(base::base_name(directory)) &&
                            base::exists(directory + "/build.ninja") &&
                            base::expand_glob(base::escape_glob(directory) + "/*.py").empty();
  if (cache.whole_directory && is_its_build) return directory;
  return file;
}

// The cache that holds this file, or null.
const installs::BuildCache* build_cache_of(const World& world, const std::string& file) {
  for (const installs::BuildCache& cache : installs::catalogue().caches) {
    if (is_in_cache(world, cache, file)) return &cache;
  }
  return nullptr;
}

// If the cached file is not the culprit, its removal comes last: the real fault would stop the new build too.
// It also comes after a change in the order of imports.
void offer_cache_removal(const std::string& entry, bool is_culprit, Fixes& fixes) {
  const auto is_only_advice = [](const Fix& fix) { return fix.all<Advice>().size() == fix.changes.size(); };
  const auto reorders_imports = [](const Fix& fix) { return !fix.all<ImportFirst>().empty(); };
  if (is_culprit) std::erase_if(fixes, is_only_advice);
  const Fix removal{{SetAside{entry}}};
  if (is_culprit && std::ranges::none_of(fixes, reorders_imports)) {
    fixes.insert(fixes.begin(), removal);
  } else {
    fixes.push_back(removal);
  }
}

}  // namespace

std::optional<Fix> rebuild(const World& world, const installs::Package& package) {
  if (!package.is_wheel()) return std::nullopt;
  if (package.is_from_a_directory()) return rebuild_from_directory(world, package);
  // PyPI has no sources of torch's own packages.
  if (!installs::has_plain_linux_tag(package) || !package.url.empty() ||
      base::matches_any(installs::catalogue().index.packages, package.name))
    return std::nullopt;
  const std::string version = package.version.substr(0, package.version.find('+'));
  return wheel_fix(world, package, Install::Aim::rebuild,
                   {installs::releases_of(package.name, "==" + version)});
}

std::optional<Fix> rebuild_if_built_here(Process& process, const installs::Package* package,
                                         const std::string& file) {
  if (package == nullptr) return std::nullopt;
  std::optional<Fix> fix = rebuild(process.world, *package);
  if (fix && !package->is_from_a_directory() && !names_a_local_build(process.world, file))
    return std::nullopt;
  return fix;
}

void add_cache_entry(Process& process, Fault& fault) {
  if (!process.world.is_here() || fault.code == Code::static_tls || fault.code == Code::map_failed) return;
  for (const std::string& name : Strings{fault.culprit} + fault.files) {
    const std::string file = base::normal_path(process.world.located(name));
    const installs::BuildCache* cache = build_cache_of(process.world, file);
    if (cache == nullptr || !base::link_status(file) || !base::site_directory(file).empty()) continue;
    fault.explain(base::base_name(file) + " is in " + cache->name + ", and is built again if it is removed.");
    offer_cache_removal(entry_of(*cache, file), name == fault.culprit, fault.fixes);
    return;
  }
}

}  // namespace torchguard::tool
