#include "tool/world/package_code.hpp"

#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

Certainty certainty_in(const Reach& reach, const NativeFile& file) {
  const Certainty as_library = reach.of_library(base::base_name(file.path));
  if (file.role == FileRole::library) return as_library;
  return std::max(reach.of_module(stem_of(file)), as_library);
}

// The packages that hold it, outermost first.
Strings packages_above(const NativeFile& file) {
  Strings directories;
  for (const std::string& directory : base::ancestors(file.path)) {
    if (directory == file.site || !base::is_within(directory, file.site)) break;
    if (base::exists(directory + "/__init__.py")) directories.insert(directories.begin(), directory);
  }
  return directories;
}

// These modules, followed by the public modules below them, breadth first.
Strings public_modules_below(Strings stems) {
  constexpr size_t kMost = 5000;
  for (size_t next = 0; next < stems.size() && stems.size() < kMost; ++next) {
    const std::string directory = stems[next];
    for (const std::string& name : base::list_directory(directory)) {
      const std::string module = name.substr(0, name.find('.'));
      const bool is_module = name == module + ".py" || installs::is_library_name(name);
      if (is_public(module) && (is_module || base::exists(directory + "/" + name + "/__init__.py")))
        stems.push_back(directory + "/" + module);
    }
  }
  return stems;
}

}  // namespace

bool is_public(const std::string& name) {
  return !name.starts_with('_') && name.find_first_of("-. ") == std::string::npos &&
         !base::matches_any(installs::catalogue().scan.not_for_users, name);
}

std::string stem_of(const NativeFile& file) {
  return base::join_path(base::directory_name(file.path), file.module_name());
}

Strings PackageCode::tops_of(const NativePackage& package) const {
  Strings tops;
  for (const NativeFile* file : package.files) {
    if (file->site.empty()) continue;
    const Strings above = packages_above(*file);
    if (!above.empty()) base::add_once(tops, above[0]);
    if (base::directory_name(file->path) == file->site && file->role != FileRole::library)
      base::add_once(tops, stem_of(*file));
  }
  const NativeFile& first = *package.files.at(0);
  if (package.installed != nullptr && package.installed->site != nullptr && !first.site.empty()) {
    for (const std::string& top : installs::top_modules(*package.installed))
      base::add_once(tops, base::join_path(first.site, top));
  }
  std::erase_if(tops, [](const std::string& top) {
    return base::matches_any(installs::catalogue().scan.not_for_users, base::base_name(top));
  });
  return tops;
}

Strings PackageCode::homes_of(const NativePackage& package) const {
  return tops_of(package) + package.directories;
}

Reach PackageCode::reach_of(const Strings& homes, const Strings& tops) {
  Strings path = world_.import_path();
  for (const std::string& home : homes) {  // an editable install's source need not be on the path
    if (base::site_directory(home).empty()) base::add_once(path, base::directory_name(home));
  }
  Reach reach(files_, path, homes);
  for (const std::string& top : tops) reach.import(top);
  return reach;
}

const Reach& PackageCode::on_import(const NativePackage& package) {
  if (const auto known = on_import_.find(&package); known != on_import_.end()) return known->second;
  return on_import_.emplace(&package, reach_of(homes_of(package), tops_of(package))).first->second;
}

const Reach& PackageCode::around(const NativeFile& file) {
  const Strings above = packages_above(file);
  if (above.size() < 2) return on_import(*file.package);
  const auto [entry, is_new] = around_.try_emplace(above.back(), on_import(*file.package));
  if (is_new) {
    for (const std::string& package : above) entry->second.import(package);
  }
  return entry->second;
}

Certainty PackageCode::certainty_of(const NativeFile& file) {
  return file.site.empty() ? Certainty::never : certainty_in(on_import(*file.package), file);
}

// Whether `reach`, which has just imported the module at `stem`, cannot do without the file.
bool PackageCode::is_needed_after(const Reach& reach, const std::string& stem, const NativeFile& file) {
  if (file.role != FileRole::library) return reach.of_module(stem_of(file)) == Certainty::always;
  // Going through all strings is slow, so that is done only after a module that has the library's name.
  const PythonFile* source = files_.at(base::is_directory(stem) ? stem + "/__init__.py" : stem + ".py");
  return source != nullptr && base::contains(source->text, file.module_name()) &&
         certainty_in(reach, file) == Certainty::always;
}

PackageCode::ModuleByFile PackageCode::find_public_users(const NativePackage& package) {
  ModuleByFile users;
  Reach reach = on_import(package);
  for (const std::string& stem : public_modules_below(tops_of(package))) {
    reach.import(stem);
    for (const NativeFile* file : package.files) {
      if (is_needed_after(reach, stem, *file) && base::is_within(stem, file->site))
        users.try_emplace(file, base::replace_all(stem.substr(file->site.size() + 1), "/", "."));
    }
  }
  return users;
}

std::string PackageCode::public_module_needing(const NativeFile& file) {
  if (file.site.empty()) return "";
  const auto [entry, is_new] = public_users_.try_emplace(file.package);
  ModuleByFile& users = entry->second;
  if (is_new) users = find_public_users(*file.package);
  return users.contains(&file) ? users.at(&file) : "";
}

const installs::Package* PackageCode::dependent_needing(const NativeFile& file) {
  for (const std::string& site : world_.import_path()) {
    for (const installs::Package& other : world_.disk().installed.site(site).packages()) {
      if (!installs::requires_any(other, {installs::normal_name(file.package->name)}, world_.marker_facts()))
        continue;
      Strings tops = installs::top_modules(other);
      for (std::string& top : tops) top = base::join_path(site, top);
      if (certainty_in(reach_of(tops + homes_of(*file.package), tops), file) == Certainty::always)
        return &other;
    }
  }
  return nullptr;
}

}  // namespace torchguard::tool
