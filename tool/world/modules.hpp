// Which installed package a Python module belongs to.
#pragma once

#include "tool/world/world.hpp"

namespace torchguard::tool {

// The file or directory that `import name` would take from this entry of the import path, or "".
std::string module_in(const std::string& entry, const std::string& name);
// The same from the first entry that has it.
std::string find_module(const World& world, const std::string& name);

// The package that installed a module's file or directory, by its dist-info; or null.
const installs::Package* package_of_path(const World& world, const std::string& path);
// The package of a dotted name, or of its longest prefix that can be found; or null.
const installs::Package* package_of_module(const World& world, std::string name);

// What a user imports of a package: "PIL", "google.protobuf".
Strings import_names(const installs::Package& package);
// The file or directory that stands for a package in a finding.
std::string main_module_of(const installs::Package& package);
// The package as its installer knows it: conda has a record and a name of its own.
const installs::Package& as_installed(const World& world, const installs::Package& package);

}  // namespace torchguard::tool
