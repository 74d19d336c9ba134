// A wheel of pure Python wraps a library of the system, which it opens by name as it is imported. No native
// file shows that need, and no installer knows of it.
#include "installs/catalogue.hpp"
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/fixes/missing_library_fixes.hpp"
#include "tool/diagnose/load_facts.hpp"
#include "tool/world/likely_directories.hpp"
#include "tool/world/package_code.hpp"

namespace torchguard::tool {
namespace {

// ctypes.util.find_library takes any version, also one that only the linker would find.
bool is_on_this_machine(Process& process, const std::string& name) {
  const World& world = process.world;
  loader::Search& search = world.search();
  if (base::contains(name, ".so") && search.find(name, *search.executable()).winner) return true;
  Strings directories = world.facts().loader.default_directories + configured_directories() +
                        base::split(world.variable("LD_LIBRARY_PATH"), ":") +
                        Strings{world.facts().prefix + "/lib"};
  return !base::contains(name, ".so") && std::ranges::any_of(directories, [&](const std::string& directory) {
    return !base::expand_glob(base::escape_glob(base::join_path(directory, "lib" + name)) + ".so*").empty();
  });
}

// Its public modules, if it is a small package that searches for a library at all. Reading a large one takes
// too long.
Strings modules_of_wrapper(const std::string& top) {
  constexpr size_t kMostEntries = 30;
  Strings names = base::list_directory(top);
  const auto searches = [&](const std::string& name) {
    return name.ends_with(".py") &&
           base::contains(base::MappedFile(top + "/" + name).bytes(), "find_library(");
  };
  if (names.size() > kMostEntries || std::ranges::none_of(names, searches)) return {};
  std::erase_if(names, [](const std::string& name) {
    return !name.ends_with(".py") || !is_public(name.substr(0, name.size() - 3));
  });
  for (std::string& name : names) name = top + "/" + name.substr(0, name.size() - 3);
  return names;
}

// How much the package depends on a request. `module` is as for add_unmet_requests().
Facts use_of_request(const LibraryRequest& request, const std::string& module) {
  if (!module.empty()) return kNeededBySubmodule;
  if (request.certainty == Certainty::always) return kNeededByImport;
  return kOptionallyImported;
}

// `module` is the public one that was imported for `reach`, or "" for the package itself.
void add_unmet_requests(Process& process, const installs::Package& package, const Reach& reach,
                        const std::string& module, Faults& faults) {
  const Certainty too_unlikely = module.empty() ? Certainty::tried : Certainty::sometimes;
  for (const LibraryRequest& request : reach.requests()) {
    if (!request.is_fatal || request.certainty <= too_unlikely ||
        std::ranges::any_of(request.names, std::bind_front(is_on_this_machine, std::ref(process))))
      continue;
    const std::string& first = request.names[0];
    const std::string name = base::contains(first, ".so") ? first : "lib" + first + ".so";
    Fault fault{Code::missing_library,
                kCannotLoad | use_of_request(request, module) | facts_of_absence("", {name}),
                name + " was not found, and " + package.label() + " opens it as it is imported", name};
    fault.cause = cause_of_absence(process, name, request.file, false);
    fault.package = package.id();
    if (package.is_wheel() && may_be_bundled(name)) fault.other_releases = {package.id()};
    fault.add("opened by", request.file);
    if (!module.empty()) fault.add("imported by", module);
    add_usual_fix(process, name, request.file, fault);
    add_fault(faults, std::move(fault));
  }
}

// Follows the import of a package, and then of each public module of a small wrapper.
void add_faults_of_wrapper(Process& process, const Inventory& inventory, const std::string& site,
                           const installs::Package& package, Faults& faults) {
  Strings tops = installs::top_modules(package);
  std::erase_if(tops, [&](const std::string& top) {
    return !(inventory.is_chosen(package.name) || inventory.is_chosen(top)) ||
           base::matches_any(installs::catalogue().scan.not_for_users, top);
  });
  for (std::string& top : tops) top = base::join_path(site, top);
  PackageCode code(process.world);
  Reach reach = code.reach_of(tops, tops);
  add_unmet_requests(process, package, reach, "", faults);
  if (tops.size() != 1) return;
  for (const std::string& stem : modules_of_wrapper(tops[0])) {
    reach.import(stem);
    const std::string module = base::replace_all(stem.substr(site.size() + 1), "/", ".");
    add_unmet_requests(process, package, reach, module, faults);
  }
}

}  // namespace

Faults wrapped_libraries(Process& process, const Inventory& inventory) {
  std::set<std::string> native;
  for (const auto& [label, package] : inventory.packages())
    native.insert(installs::normal_name(package.name));
  Faults faults;
  for (const std::string& site : process.world.import_path()) {
    for (const installs::Package& package : process.world.disk().installed.site(site).packages()) {
      if (!native.contains(package.name)) add_faults_of_wrapper(process, inventory, site, package, faults);
    }
  }
  return faults;
}

}  // namespace torchguard::tool
