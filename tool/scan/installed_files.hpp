// A file of an installed package is judged as a part of that package, also when it is named by its path.
#pragma once

#include "tool/scan/scan.hpp"

namespace torchguard::tool {

// Removes the libraries that are in an interpreter's site from the list, and returns them by interpreter.
std::map<std::string, Strings> take_installed_files(Strings& libraries);

// What a scan of their packages says of these files.
Scanned scan_installed_files(const World& world, const policy::Policy& policy, const Strings& files);

}  // namespace torchguard::tool
