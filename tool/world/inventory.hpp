// The native files of an environment, by package.
#pragma once

#include <set>

#include "tool/world/world.hpp"

namespace torchguard::tool {

enum class FileRole {
  library,       // brought in by another file, or opened by its package's code
  module,        // imported
  other_python,  // a module whose name is tagged for another interpreter, so that this one never tries it
};
TORCHGUARD_NAMES(FileRole, "library", "module", "other-python")

struct NativePackage;

struct NativeFile {
  std::string path;
  std::string site;  // the entry of the import path that holds it; "" if none does
  FileRole role = FileRole::library;
  const NativePackage* package = nullptr;
  std::shared_ptr<const loader::Probe> probe;

  bool is_usable() const { return probe->verdict == loader::Verdict::usable; }
  bool links_torch() const;
  // "_C" for ".../_C.abi3.so".
  std::string module_name() const;
};

struct NativePackage {
  std::string name;
  std::string version;
  const installs::Package* installed = nullptr;  // null for files that no installer knows of
  std::vector<const NativeFile*> files;
  Strings directories;  // its own, directly below an entry of the import path

  installs::PackageId id() const { return {name, version}; }
  std::string label() const { return id().label(); }
  // By its installer's name for it, or by what is imported.
  bool is_called(const std::string& wanted) const;
};

class Inventory {
 public:
  // A package or module that is imported in place of an installed one.
  struct Shadow {
    std::string found;
    std::string installed;
  };

  // It lists every package, since the files of one depend on those of others. The chosen packages are those
  // in `names`, or all if that is empty.
  Inventory(const World& world, Strings names);
  Inventory(const Inventory&) = delete;
  Inventory& operator=(const Inventory&) = delete;

  const std::vector<const NativePackage*>& chosen() const { return chosen_; }
  bool is_chosen(const std::string& name) const;
  bool is_whole() const { return names_.empty(); }
  // The lines of the chosen wheels' RECORDs that name a library, by its path on the import path.
  std::vector<std::pair<std::string, const installs::RecordedFile*>> records() const;
  const std::vector<Shadow>& shadows() const { return shadows_; }
  const std::string& abi_tag() const { return abi_tag_; }  // "cpython-311"
  // What is imported to reach a path: "torch" for SITE/torch/lib.
  std::string top_name(const std::string& path) const;
  const std::map<std::string, NativePackage>& packages() const { return packages_; }
  // Directories that could not be listed, with errno.
  const std::map<std::string, int>& unreadable() const { return unreadable_; }

  const NativeFile* at(const std::string& path) const;
  // The usable files that have this name as their SONAME.
  std::vector<const NativeFile*> answering_to(const std::string& name) const;
  // Whether any file has this one among its dependencies.
  bool is_linked(const NativeFile& file) const;

 private:
  void note_editable_namespaces();
  void add_site(const std::string& site);
  bool is_hidden(const std::string& path, const std::string& site);
  void add_editable_packages(const std::string& finder);
  void add_tree(const std::string& top, const std::string& site);
  std::vector<base::DirectoryEntry> visit(const std::string& directory);
  void add_prefix_libraries();
  void add_file(const std::string& path, const std::string& site);
  FileRole role_of(const NativeFile& file) const;
  NativePackage identify_package(const NativeFile& file) const;
  NativePackage& package_for(const NativeFile& file);

  const World& world_;
  Strings names_;
  std::string standard_modules_;
  std::string abi_tag_;
  std::vector<const NativePackage*> chosen_;
  std::deque<NativeFile> files_;
  std::map<std::string, NativePackage> packages_;
  std::map<std::string, int> unreadable_;
  std::set<base::FileId> visited_;
  std::map<std::string, std::string> importable_;  // where each name is found
  std::vector<Shadow> shadows_;
  std::set<std::string> namespaces_;
  Strings hidden_;
  std::set<std::string> linked_;
  std::unordered_map<std::string, const NativeFile*> by_path_;
  std::multimap<std::string, const NativeFile*> by_soname_;
};

bool is_torch_library(const std::string& name);

}  // namespace torchguard::tool
