// The native files of an environment, by package.
#pragma once

#include <deque>
#include <set>

#include "tool/world/world.hpp"

namespace torchguard::scan {

enum class Role {
  library,       // brought in by another file, or opened by its package's code
  module,        // imported
  other_python,  // a module whose name is tagged for another interpreter, so that this one never tries it
};
TORCHGUARD_NAMES(Role, "library", "module", "other-python")

struct Package;

struct NativeFile {
  std::string path;
  std::string site;  // the entry of the import path that holds it; "" if none does
  Role role = Role::library;
  const Package* package = nullptr;
  std::shared_ptr<const loader::Probe> probe;

  bool is_usable() const { return probe->verdict == loader::Verdict::usable; }
  bool links_torch() const;
  // "_C" for ".../_C.abi3.so".
  std::string module_name() const;
};

struct Package {
  std::string name;
  std::string version;
  const installs::Package* installed = nullptr;  // null for files that no installer knows of
  std::vector<const NativeFile*> files;
  base::Strings directories;  // its own, directly below an entry of the import path

  std::string label() const { return version.empty() ? name : name + " " + version; }
  // By its installer's name for it, or by what is imported.
  bool is_called(const std::string& wanted) const;
};

class Inventory {
 public:
  explicit Inventory(const Target& target);
  Inventory(const Inventory&) = delete;
  Inventory& operator=(const Inventory&) = delete;

  const std::deque<NativeFile>& files() const { return files_; }
  const std::map<std::string, Package>& packages() const { return packages_; }
  // Directories that could not be listed, with errno.
  const std::map<std::string, int>& unreadable() const { return unreadable_; }

  const NativeFile* at(const std::string& path) const;
  // The usable files that would answer to this name, once they are loaded.
  std::vector<const NativeFile*> answering_to(const std::string& name) const;
  // Whether any file has this one among its dependencies.
  bool is_linked(const NativeFile& file) const;
  // Whether an earlier entry of the import path hides the package that holds this path.
  bool is_hidden(const std::string& path) const;

 private:
  void add_site(const std::string& site);
  void add_editable_packages(const std::string& finder);
  void add_tree(const std::string& path, const std::string& site);
  void add_prefix_libraries();
  void add_file(const std::string& path, const std::string& site);
  Role role_of(const NativeFile& file) const;
  Package& package_for(const NativeFile& file);

  const Target& target_;
  std::deque<NativeFile> files_;
  std::map<std::string, Package> packages_;
  std::map<std::string, int> unreadable_;
  std::set<base::FileId> visited_;
  std::set<std::string> importable_;
  base::Strings hidden_;
  std::set<std::string> linked_;
  std::unordered_map<std::string, const NativeFile*> by_path_;
  std::multimap<std::string, const NativeFile*> by_soname_;
};

bool is_torch_library(const std::string& name);

}  // namespace torchguard::scan
