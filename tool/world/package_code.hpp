// What the Python code of an environment's packages does with their native files. The code is read as text,
// so each answer is evidence and not proof. It is asked only about files that are in doubt.
#pragma once

#include "tool/world/inventory.hpp"
#include "tool/world/reach.hpp"

namespace torchguard::tool {

// Whether a user would import a module of this name on purpose.
bool is_public(const std::string& name);

// Where a module is, without its suffix.
std::string stem_of(const NativeFile& file);

class PackageCode {
 public:
  explicit PackageCode(const World& world) : world_(world) {}

  // What importing the package's top-level modules reaches.
  const Reach& on_import(const NativePackage& package);
  // The same, followed by the imports of the subpackages that hold the file.
  const Reach& around(const NativeFile& file);
  // What importing `tops` reaches, if only the code below `homes` is read.
  Reach reach_of(const Strings& homes, const Strings& tops);

  // How surely the import of its package gets to it.
  Certainty certainty_of(const NativeFile& file);
  // A public module that cannot be imported without it, such as "pkg.gpu"; or "".
  std::string public_module_needing(const NativeFile& file);
  // A package that requires the file's, and cannot be imported without it; or null.
  const installs::Package* dependent_needing(const NativeFile& file);

 private:
  using ModuleByFile = std::map<const NativeFile*, std::string>;

  Strings tops_of(const NativePackage& package) const;
  Strings homes_of(const NativePackage& package) const;
  bool is_needed_after(const Reach& reach, const std::string& stem, const NativeFile& file);
  // For each file, the first public module that cannot be imported without it.
  ModuleByFile find_public_users(const NativePackage& package);

  const World& world_;
  PythonFiles files_;
  std::map<const NativePackage*, Reach> on_import_;
  std::map<std::string, Reach> around_;
  std::map<const NativePackage*, ModuleByFile> public_users_;
};

}  // namespace torchguard::tool
