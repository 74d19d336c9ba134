#include "tool/scan/installed_files.hpp"

#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

// The interpreter whose own site this is, or "".
std::string python_of_site(const std::string& site) {
  const std::string version = base::base_name(base::directory_name(site));  // "python3.11"
  for (const std::string& prefix : base::ancestors(site)) {
    for (const std::string& name : {version, std::string("python3"), std::string("python")}) {
      std::string python = base::join_path(prefix, "bin/" + name);
      if (base::exists(python) && objection_to_python(python).empty() &&
          std::ranges::any_of(interpreter_at(python).site_directories(),
                              std::bind_front(base::same_file, site)))
        return python;
    }
  }
  return "";
}

}  // namespace

std::map<std::string, Strings> take_installed_files(Strings& libraries) {
  std::map<std::string, std::string> pythons = {{"", ""}};  // by site
  std::map<std::string, Strings> files;
  for (const std::string& path : std::exchange(libraries, {})) {
    const std::string site = base::site_directory(path);
    if (!pythons.contains(site)) pythons[site] = python_of_site(site);
    if (const std::string& python = pythons[site]; python.empty()) {
      libraries.push_back(path);
    } else {
      files[python].push_back(path);
    }
  }
  return files;
}

Scanned scan_installed_files(const World& world, const policy::Policy& policy, const Strings& files) {
  Strings names;
  std::set<base::FileId> chosen;
  for (const std::string& path : files) {
    const installs::Package* owner = world.owner_of(path);
    base::add_once(names, owner != nullptr ? owner->name : base::import_name(path));
    chosen.insert(base::file_id(path));
  }
  const auto is_chosen = [&](const std::string& path) { return chosen.contains(base::file_id(path)); };
  Scanned scanned = scan(world, policy, names);
  std::erase_if(scanned.files, [&](const JudgedFile& file) { return !is_chosen(file.path); });
  // A library that is blocked fails with whatever would bring it in.
  const bool is_blocked = std::ranges::count(scanned.files, LoadStatus::blocked, &JudgedFile::verdict) > 0;
  std::erase_if(scanned.faults, [&](const Fault& fault) {
    const bool stops_all = scanned.files.empty() || (is_blocked && fault.has(kCannotLoad));
    return !stops_all &&
           std::ranges::none_of(Strings{fault.culprit} + fault.affects + fault.files, is_chosen);
  });
  return scanned;
}

}  // namespace torchguard::tool
