#include "tool/world/inventory.hpp"

#include <cerrno>

#include "base/paths.hpp"

namespace torchguard::scan {
namespace {

bool is_metadata(const std::string& name) {
  return name.ends_with(".dist-info") || name.ends_with(".egg-info");
}

// "cpython-311-x86_64-linux-gnu" or "abi3" from a module's file name; "" if it has no tag.
std::string tag_of(const std::string& path) {
  const base::Strings parts = base::split(base::base_name(path), ".");
  if (parts.size() < 3 || parts.back() != "so") return "";
  const std::string& tag = parts[parts.size() - 2];
  return tag == "abi3" || tag.starts_with("cpython-") || tag.starts_with("pypy") ? tag : "";
}

}  // namespace

bool is_torch_library(const std::string& name) {
  const installs::Kind kind = installs::family_of(name).kind;
  return kind == installs::Kind::torch || kind == installs::Kind::torch_backend;
}

bool NativeFile::links_torch() const { return std::ranges::any_of(probe->elf.needed, is_torch_library); }

std::string NativeFile::module_name() const {
  const std::string name = base::base_name(path);
  return name.substr(0, name.find('.'));
}

bool Package::is_called(const std::string& wanted) const {
  const auto is_it = [&](const std::string& other) {
    return installs::normal_name(base::base_name(other)) == installs::normal_name(wanted);
  };
  return is_it(name) || std::ranges::any_of(directories, is_it);
}

Inventory::Inventory(const Target& target) : target_(target) {
  for (const std::string& site : target.import_path) add_site(site);
  if (!target.standard_modules.empty()) add_tree(target.standard_modules, target.standard_modules);
  add_prefix_libraries();
}

// An entry of PYTHONPATH or of a .pth file may be a whole project, with build trees and other environments.
// There, only what can be imported is looked at.
void Inventory::add_site(const std::string& site) {
  const auto entries = base::directory_entries(site);
  if (!entries && errno != ENOENT && errno != ENOTDIR) unreadable_[site] = errno;
  if (!entries) return;
  const bool holds_installs =
      site.ends_with("-packages") ||
      std::ranges::any_of(*entries, [](const auto& entry) { return entry.name.ends_with(".dist-info"); });
  for (const base::DirectoryEntry& entry : *entries) {
    const std::string path = base::join_path(site, entry.name);
    if (installs::is_library_name(entry.name) && !base::is_directory(path)) {
      add_file(path, site);
    } else if (entry.name.starts_with("__editable__") && entry.name.ends_with("_finder.py")) {
      add_editable_packages(path);
    } else if (!entry.is_regular && !is_metadata(entry.name) && !entry.name.starts_with('~')) {
      const bool is_package = base::exists(path + "/__init__.py");
      if (is_package && !importable_.insert(entry.name).second) {
        hidden_.push_back(path);
      } else if (is_package || holds_installs) {
        add_tree(path, site);
      }
    }
  }
}

// setuptools writes a line such as: MAPPING = {'name': '/source/name'}
void Inventory::add_editable_packages(const std::string& finder) {
  for (const std::string& line : base::split(base::read_file(finder, 1 << 20).value_or(""), "\n")) {
    if (!line.starts_with("MAPPING")) continue;
    for (const std::string& text : base::split(line, "'")) {
      if (text.starts_with('/')) add_tree(text, base::directory_name(text));
    }
  }
}

void Inventory::add_tree(const std::string& top, const std::string& site) {
  for (std::deque<std::string> pending = {top}; !pending.empty(); pending.pop_front()) {
    const std::string& directory = pending.front();
    const auto status = base::status(directory);
    if (!status && errno != ENOENT && errno != ENOTDIR) unreadable_[directory] = errno;
    if (!status || !S_ISDIR(status->st_mode) || !visited_.insert(base::FileId::of(*status)).second) continue;
    // A link back up would make every other package a part of this one.
    if (!base::link_target(directory).empty() &&
        base::is_within(base::real_path(base::directory_name(directory)), base::real_path(directory)))
      continue;
    const auto entries = base::directory_entries(directory);
    if (!entries) unreadable_[directory] = errno;
    for (const base::DirectoryEntry& entry : entries.value_or(std::vector<base::DirectoryEntry>())) {
      const bool is_library = installs::is_library_name(entry.name);
      if ((entry.is_regular && !is_library) || entry.name == "__pycache__") continue;
      std::string path = base::join_path(directory, entry.name);
      if (is_library && (entry.is_regular || !base::is_directory(path))) {
        add_file(path, site);
      } else {
        pending.push_back(std::move(path));
      }
    }
  }
}

// conda keeps its libraries in the prefix, and so do some wheels, such as MKL's.
void Inventory::add_prefix_libraries() {
  const std::string& prefix = target_.interpreter.prefix;
  if (base::is_directory(prefix + "/conda-meta")) {
    for (const std::string& path : base::expand_glob(base::escape_glob(prefix) + "/lib/*.so*")) {
      if (installs::is_library_name(path) && base::link_target(path).empty()) add_file(path, "");
    }
  }
  for (const std::string& site : target_.import_path) {
    for (const auto& [path, record] : installs::Site::at(site).libraries()) {
      if (!base::is_within(path, record.package->home) && base::link_status(path)) add_file(path, "");
    }
  }
}

void Inventory::add_file(const std::string& path, const std::string& site) {
  NativeFile found{path, site, {}, nullptr, target_.program->search.probe(path)};
  // Stubs and linker scripts are for building against, and are never loaded.
  if (by_path_.contains(path) || found.probe->defect == loader::Defect::linker_input ||
      installs::is_stub_path(path))
    return;
  NativeFile& file = files_.emplace_back(std::move(found));
  file.role = role_of(file);
  Package& package = package_for(file);
  file.package = &package;
  package.files.push_back(&file);
  if (const size_t end = path.find('/', site.size() + 1); !site.empty() && end != std::string::npos)
    base::add_once(package.directories, path.substr(0, end));
  by_path_[path] = &file;
  if (file.is_usable() && !file.probe->elf.soname.empty()) by_soname_.emplace(file.probe->elf.soname, &file);
  for (const std::string& name : file.probe->elf.needed) linked_.insert(base::base_name(name));
}

Role Inventory::role_of(const NativeFile& file) const {
  if (file.site.empty()) return Role::library;
  const std::string name = file.module_name();
  const auto has_entry = [&] {
    const std::string entry = "PyInit_" + name;
    return loader::LibraryFile(file.path).defines(loader::SymbolName(entry.c_str()));
  };
  if (const std::string tag = tag_of(file.path); !tag.empty()) {
    const std::string& own = target_.abi_tag;
    const bool fits =
        tag == "abi3" || own.empty() || tag == own ||
        ((tag.starts_with(own + "-") || tag.starts_with(own + "m-")) && base::contains(tag, "linux"));
    if (fits) return Role::module;
    // torch.ops.load_library opens a file of operators by its path, whatever its tag.
    return file.is_usable() && file.links_torch() && !has_entry() ? Role::library : Role::other_python;
  }
  if (base::base_name(file.path) != name + ".so") return Role::library;
  if (!file.is_usable()) return name.starts_with('_') ? Role::module : Role::library;
  return has_entry() ? Role::module : Role::library;
}

Package& Inventory::package_for(const NativeFile& file) {
  Package found{"python", target_.interpreter.version};
  if (file.site.empty() || file.site != target_.standard_modules) {
    const installs::Package* owner = installs::owner_of(file.path);
    const std::string below =
        file.site.empty() ? base::base_name(file.path) : file.path.substr(file.site.size() + 1);
    found = owner != nullptr ? Package{owner->name, owner->version, owner}
                             : Package{below.substr(0, below.find_first_of("/."))};
    // auditwheel puts the libraries of NAME in NAME.libs.
    if (found.name.ends_with(".libs")) found.name.resize(found.name.size() - 5);
  }
  return packages_.try_emplace(found.label(), found).first->second;
}

const NativeFile* Inventory::at(const std::string& path) const {
  const auto found = by_path_.find(base::normal_path(path));
  return found == by_path_.end() ? nullptr : found->second;
}

std::vector<const NativeFile*> Inventory::answering_to(const std::string& name) const {
  std::vector<const NativeFile*> found;
  for (auto [first, last] = by_soname_.equal_range(name); first != last; ++first)
    found.push_back(first->second);
  return found;
}

bool Inventory::is_linked(const NativeFile& file) const {
  return linked_.contains(file.probe->elf.soname) || linked_.contains(base::base_name(file.path));
}

bool Inventory::is_hidden(const std::string& path) const {
  return std::ranges::any_of(hidden_, [&](const std::string& top) { return base::is_within(path, top); });
}

}  // namespace torchguard::scan
