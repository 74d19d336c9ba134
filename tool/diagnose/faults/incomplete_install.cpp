// Something that the installers' records promise is not there, or cannot be looked at. That need not stop any
// load: a file may be opened only hours into a job.
#include "installs/catalogue.hpp"
#include "tool/common/read_failures.hpp"
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"
#include "tool/diagnose/fixes/missing_library_fixes.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {

Faults lost_files(Process& process, const Inventory& inventory) {
  Faults faults;
  for (const auto& [path, record] : inventory.records()) {
    if (base::link_status(path) || errno != ENOENT || !should_restore(process, *record)) continue;
    const std::string name = base::base_name(path);
    const installs::Package& package = *record->package;
    faults.push_back({.code = Code::missing_library,
                      .facts = when(!name.starts_with("lib") || package.is_half_removed, kFatal),
                      .summary = name + " of " + package.label() + " is gone",
                      .culprit = record->path,
                      .details = {{"lost", record->path}},
                      .fixes = {reinstall(process, &package)},
                      .cause = files_of(package),
                      .package = package.id(),
                      .affects = {record->path}});
    add_interruption(package, faults.back());
  }
  return faults;
}

// No load shows the absence of a wheel whose libraries are only opened late, such as NVRTC's.
Faults torchs_absent_wheels(Process& process, const Inventory& inventory) {
  const installs::Package* torch = process.world.torch().package;
  if (torch == nullptr || !torch->is_wheel() || !inventory.is_chosen(torch->name)) return {};
  std::vector<installs::Need> absent = process.world.unmet_requirements(torch);
  std::erase_if(absent, [](const installs::Need& unmet) {
    const auto brings_it = [&](const installs::Family& family) {
      return family.is_in_wheel(unmet.requirement.name);
    };
    return unmet.installed != nullptr || std::ranges::none_of(installs::catalogue().families, brings_it);
  });
  if (absent.empty()) return {};
  const std::string& name = absent[0].requirement.name;
  Fault fault{Code::missing_library, kNonFatal,
              torch->label() + " requires " + name + ", which is not installed", name};
  fault.package = torch->id();
  add_absent_wheels(process, absent, fault);
  return {fault};
}

Faults unreadable_files(Process& process, const Inventory& inventory) {
  Faults faults;
  std::map<std::string, int> unread = unread_files();
  // A native file has a fault of its own.
  std::erase_if(unread, [&](const auto& entry) {
    const auto holds_it = [&](const std::string& site) {
      return site.ends_with("-packages") && base::is_within(entry.first, site);
    };
    return inventory.at(entry.first) != nullptr ||
           std::ranges::none_of(process.world.import_path(), holds_it);
  });
  unread.insert(inventory.unreadable().begin(), inventory.unreadable().end());
  for (const auto& [path, error] : unread) {
    const std::string name = inventory.top_name(path);
    if (!inventory.is_chosen(name) && !base::includes(process.world.import_path(), path)) continue;
    const installs::Package* installed = installs::find_package(name, process.world.installs());
    const bool is_link_loop = error == ELOOP;
    Fault fault{Code::bad_file, when(!is_link_loop, kFatal),
                path + " was not scanned: " + base::error_text(error), path};
    fault.package = installed != nullptr ? installed->id() : installs::PackageId{name};
    if (is_link_loop) {
      fault.fixes.push_back(advice("remove the link, or point it at a real file"));
    } else {
      fault.fixes.push_back(shell_advice("let everyone read it", "chmod a+rX " + base::shell_quote(path)));
    }
    faults.push_back(std::move(fault));
  }
  return faults;
}

}  // namespace torchguard::tool
