// A wheel of pure Python wraps a library of the system, which it opens by name as it is imported. No native
// file shows that need, and no installer knows of it.
#include "installs/catalogue.hpp"
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/cures/remedies.hpp"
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

}  // namespace

Faults wrapped_libraries(Process& process, const Inventory& inventory) {
  std::set<std::string> native;
  for (const auto& [label, package] : inventory.packages())
    native.insert(installs::normal_name(package.name));
  Faults faults;
  for (const std::string& site : process.world.import_path()) {
    for (const installs::Package& package : process.world.disk().installed.site(site).packages()) {
      Strings tops = native.contains(package.name) ? Strings() : installs::top_modules(package);
      std::erase_if(tops, [&](const std::string& top) {
        return !(inventory.is_chosen(package.name) || inventory.is_chosen(top)) ||
               base::matches_any(installs::catalogue().scan.not_for_users, top);
      });
      for (std::string& top : tops) top = base::join_path(site, top);
      const std::vector<LibraryRequest> requests = PackageCode(process.world).reach_of(tops, tops).requests();
      const auto is_met = [&](const LibraryRequest& request) {
        return std::ranges::any_of(request.names, std::bind_front(is_on_this_machine, std::ref(process)));
      };
      for (const LibraryRequest& request : requests) {
        if (!request.is_fatal || request.certainty <= Certainty::tried || is_met(request)) continue;
        const std::string& first = request.names[0];
        const std::string name = base::contains(first, ".so") ? first : "lib" + first + ".so";
        Fault fault{Code::missing_library,
                    kCannotLoad | (request.certainty == Certainty::always ? kImported : kTried) |
                        facts_of_absence("", {name}),
                    name + " was not found, and " + package.label() + " opens it as it is imported", name};
        fault.cause = cause_of_absence(process, name, request.file, false);
        fault.package = package.label();
        fault.add("opened by", request.file);
        add_usual_remedy(process, name, request.file, fault);
        faults.push_back(std::move(fault));
      }
    }
  }
  return faults;
}

}  // namespace torchguard::tool
