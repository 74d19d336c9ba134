#include "tool/world/inventory.hpp"

#include <cerrno>

#include "installs/catalogue.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

bool is_metadata(const std::string& name) {
  return name.ends_with(".dist-info") || name.ends_with(".egg-info");
}

// "cpython-311-x86_64-linux-gnu" or "abi3" from a module's file name; "" if it has no tag.
std::string tag_of(const std::string& path) {
  const Strings parts = base::split(base::base_name(path), ".");
  if (parts.size() < 3 || parts.back() != "so") return "";
  const std::string& tag = parts[parts.size() - 2];
  return tag == "abi3" || tag.starts_with("cpython-") || tag.starts_with("pypy") ? tag : "";
}

// Whether an interpreter whose own tag is `own`, such as "cpython-311", imports a module with this tag.
bool is_tag_accepted(const std::string& tag, const std::string& own) {
  if (tag == "abi3" || own.empty() || tag == own) return true;
  return (tag.starts_with(own + "-") || tag.starts_with(own + "m-")) && base::contains(tag, "linux");
}

// Such a link would make every other package a part of the one that holds it.
bool is_link_to_ancestor(const std::string& directory) {
  return !base::link_target(directory).empty() &&
         base::is_within(base::real_path(base::directory_name(directory)), base::real_path(directory));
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

bool NativePackage::is_called(const std::string& wanted) const {
  const auto is_it = [&](const std::string& other) {
    return installs::normal_name(base::base_name(other)) == installs::normal_name(wanted);
  };
  return is_it(name) || std::ranges::any_of(directories, is_it);
}

Inventory::Inventory(const World& world, Strings names)
    : world_(world),
      names_(std::move(names)),
      standard_modules_(standard_modules_of(world.facts().interpreter)) {
  if (!world.facts().python.empty())
    abi_tag_ = "cpython-" + base::replace_all(abi_version_of(world.facts().interpreter), ".", "");
  note_editable_namespaces();
  for (const std::string& site : world.import_path()) add_site(site);
  if (!standard_modules_.empty()) add_tree(standard_modules_, standard_modules_);
  add_prefix_libraries();
  for (const auto& entry : packages_) {
    if (names_.empty() ||
        std::ranges::any_of(names_, [&](const std::string& name) { return entry.second.is_called(name); }))
      chosen_.push_back(&entry.second);
  }
}

// An editable install's namespace is a plain directory of its project, known only by the install's name.
void Inventory::note_editable_namespaces() {
  for (const installs::Site* site : world_.installs()) {
    for (const installs::Package& package : site->packages()) {
      if (package.origin != installs::InstallSource::editable) continue;
      namespaces_.insert(base::split(package.name, "-").front());
      for (const std::string& top :
           base::split(base::read_file(package.metadata + "/top_level.txt").value_or(""), "\r\n"))
        namespaces_.insert(top);
    }
  }
}

bool Inventory::is_chosen(const std::string& name) const {
  return names_.empty() || std::ranges::count(names_, installs::normal_name(name), installs::normal_name) > 0;
}

std::string Inventory::top_name(const std::string& path) const {
  std::string name = base::base_name(path);
  for (const std::string& site : world_.import_path()) {
    if (path != site && base::is_within(path, site)) name = base::split(path.substr(site.size() + 1), "/")[0];
  }
  return name.substr(0, name.find('.', 1));
}

std::vector<std::pair<std::string, const installs::RecordedFile*>> Inventory::records() const {
  std::vector<std::pair<std::string, const installs::RecordedFile*>> records;
  for (const std::string& directory : world_.import_path()) {
    for (const auto& [real_path, record] : world_.disk().installed.site(directory).libraries()) {
      const installs::Package* package = record.package;
      std::string path = real_path;
      if (base::is_within(real_path, package->home))
        path = directory + real_path.substr(package->home.size());
      const auto holds_it = [&](const std::string& top) { return base::is_within(path, top); };
      if (package->is_wheel() && std::ranges::none_of(hidden_, holds_it) &&
          (is_chosen(package->name) || is_chosen(top_name(path)) ||
           std::ranges::count(chosen_, package, &NativePackage::installed) > 0))
        records.emplace_back(std::move(path), &record);
    }
  }
  return records;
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
    } else if (!is_metadata(entry.name) && !entry.name.starts_with('~')) {
      const bool is_package = !entry.is_regular && base::exists(path + "/__init__.py");
      if ((is_package || entry.name.ends_with(".py")) && is_hidden(path, site)) continue;
      if (is_package || (!entry.is_regular && (holds_installs || namespaces_.contains(entry.name))))
        add_tree(path, site);
    }
  }
}

// Whether an earlier entry of the import path has a package or module of the same name.
bool Inventory::is_hidden(const std::string& path, const std::string& site) {
  const std::string name = base::base_name(path);
  const auto [first, is_first] = importable_.try_emplace(name.substr(0, name.rfind(".py")), path);
  const std::string home = base::directory_name(first->second);
  if (is_first || home == site) return false;
  hidden_.push_back(path);
  if (site.ends_with("-packages") && !home.ends_with("-packages") && is_chosen(first->first) &&
      !base::same_file(first->second, path))
    shadows_.push_back({first->second, path});
  return true;
}

// setuptools writes a line such as: MAPPING = {'name': '/source/name'}. A single module has no suffix there.
void Inventory::add_editable_packages(const std::string& finder) {
  for (const std::string& line : base::split(base::read_file(finder, 1 << 20).value_or(""), "\n")) {
    if (!line.starts_with("MAPPING") && !line.starts_with("NAMESPACES")) continue;
    for (const std::string& text : base::split(line, "'")) {
      if (!text.starts_with('/')) continue;
      add_tree(text, base::directory_name(text));
      for (const std::string& module : base::expand_glob(base::escape_glob(text) + ".*so"))
        add_file(module, base::directory_name(text));
    }
  }
}

void Inventory::add_tree(const std::string& top, const std::string& site) {
  for (std::deque<std::string> pending = {top}; !pending.empty(); pending.pop_front()) {
    const std::string& directory = pending.front();
    for (const base::DirectoryEntry& entry : visit(directory)) {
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

// The entries of a directory, at the first visit only.
std::vector<base::DirectoryEntry> Inventory::visit(const std::string& directory) {
  const auto status = base::status(directory);
  if (!status && errno != ENOENT && errno != ENOTDIR) unreadable_[directory] = errno;
  if (!status || !S_ISDIR(status->st_mode)) return {};
  if (!visited_.insert(base::FileId::of(*status)).second || is_link_to_ancestor(directory)) return {};
  auto entries = base::directory_entries(directory);
  if (entries) return std::move(*entries);
  unreadable_[directory] = errno;
  return {};
}

// conda keeps its libraries in the prefix, and so do some wheels, such as MKL's.
void Inventory::add_prefix_libraries() {
  const std::string& prefix = world_.facts().prefix;
  if (base::is_directory(prefix + "/conda-meta")) {
    for (const std::string& path : base::expand_glob(base::escape_glob(prefix) + "/lib/*.so*")) {
      if (installs::is_library_name(path) && base::link_target(path).empty()) add_file(path, "");
    }
  }
  for (const std::string& site : world_.import_path()) {
    for (const auto& [path, record] : world_.disk().installed.site(site).libraries()) {
      if (!base::is_within(path, record.package->home) && base::link_status(path)) add_file(path, "");
    }
  }
}

void Inventory::add_file(const std::string& path, const std::string& site) {
  NativeFile found{path, site, {}, nullptr, world_.search().probe(path)};
  // Stubs and linker scripts are for building against, and are never loaded.
  if (by_path_.contains(path) || found.probe->defect == loader::Defect::linker_input ||
      installs::is_stub_path(path))
    return;
  NativeFile& file = files_.emplace_back(std::move(found));
  file.role = role_of(file);
  NativePackage& package = package_for(file);
  file.package = &package;
  package.files.push_back(&file);
  if (const size_t end = path.find('/', site.size() + 1); !site.empty() && end != std::string::npos)
    base::add_once(package.directories, path.substr(0, end));
  by_path_[path] = &file;
  if (file.is_usable() && !file.probe->elf.soname.empty()) by_soname_.emplace(file.probe->elf.soname, &file);
  for (const std::string& name : file.probe->elf.needed) linked_.insert(base::base_name(name));
}

FileRole Inventory::role_of(const NativeFile& file) const {
  if (file.site.empty()) return FileRole::library;
  const std::string name = file.module_name();
  const auto has_init_function = [&] {
    const std::string entry = "PyInit_" + name;
    return loader::LibraryFile(file.path).defines(loader::SymbolName(entry.c_str()));
  };
  if (const std::string tag = tag_of(file.path); !tag.empty()) {
    if (is_tag_accepted(tag, abi_tag_)) return FileRole::module;
    // torch.ops.load_library opens a file of operators by its path, whatever its tag.
    if (file.is_usable() && file.links_torch() && !has_init_function()) return FileRole::library;
    return FileRole::other_python;
  }
  if (base::base_name(file.path) != name + ".so") return FileRole::library;
  if (!file.is_usable()) return name.starts_with('_') ? FileRole::module : FileRole::library;
  return has_init_function() ? FileRole::module : FileRole::library;
}

// The package of a file, still without its files.
NativePackage Inventory::identify_package(const NativeFile& file) const {
  if (!file.site.empty() && file.site == standard_modules_) return {"python", world_.facts().python};
  NativePackage package;
  if (const installs::Package* owner = world_.owner_of(file.path)) {
    package = {owner->name, owner->version, owner};
  } else {
    const std::string below =
        file.site.empty() ? base::base_name(file.path) : file.path.substr(file.site.size() + 1);
    package.name = below.substr(0, below.find_first_of("/."));
  }
  // auditwheel puts the libraries of NAME in NAME.libs.
  constexpr std::string_view kSuffix = ".libs";
  if (package.name.ends_with(kSuffix)) package.name.resize(package.name.size() - kSuffix.size());
  return package;
}

NativePackage& Inventory::package_for(const NativeFile& file) {
  const NativePackage package = identify_package(file);
  return packages_.try_emplace(package.label(), package).first->second;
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

}  // namespace torchguard::tool
