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
    install->is_editable = package.origin == installs::Origin::editable;
  if (base::is_directory(source + "/build"))
    fix.remark = "if that compiles nothing, the objects in its build directory are stale";
  return fix;
}

// Its assertions and its debug data name the files that it was compiled from.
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

// A variable may name a directory that holds other things, so a directory goes only if it is plainly a
// build's.
std::string entry_of(const installs::BuildCache& cache, const std::string& file) {
  std::string directory = base::directory_name(file);
  const bool is_its_build = base::base_name(file).starts_with(base::base_name(directory)) &&
                            base::exists(directory + "/build.ninja") &&
                            base::expand_glob(base::escape_glob(directory) + "/*.py").empty();
  return cache.whole_directory && is_its_build ? directory : file;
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

std::optional<Fix> rebuild_own(Process& process, const installs::Package* package, const std::string& file) {
  std::optional<Fix> fix = package == nullptr ? std::nullopt : rebuild(process.world, *package);
  if (fix && !package->is_from_a_directory() && !names_a_local_build(process.world, file))
    return std::nullopt;
  return fix;
}

void add_cache_entry(Process& process, Fault& fault) {
  if (!process.world.is_here() || fault.code == Code::static_tls || fault.code == Code::map_failed) return;
  for (const std::string& name : Strings{fault.culprit} + fault.files) {
    const std::string file = base::normal_path(process.world.located(name));
    const auto& caches = installs::catalogue().caches;
    const auto cache = std::ranges::find_if(
        caches, [&](const installs::BuildCache& one) { return is_in_cache(process.world, one, file); });
    if (cache == caches.end() || !base::link_status(file) || !base::site_directory(file).empty()) continue;
    fault.explain(base::base_name(file) + " is in " + cache->name + ", and is built again if it is removed.");
    if (name == fault.culprit)
      std::erase_if(fault.fixes,
                    [](const Fix& fix) { return fix.all<Advice>().size() == fix.changes.size(); });
    // What is wrong with another file would stop the new build too, unless that needs other things.
    const bool comes_first = name == fault.culprit && std::ranges::none_of(fault.fixes, [](const Fix& fix) {
                               return !fix.all<ImportFirst>().empty();
                             });
    fault.fixes.insert(comes_first ? fault.fixes.begin() : fault.fixes.end(),
                       {{SetAside{entry_of(*cache, file)}}});
    return;
  }
}

}  // namespace torchguard::tool
