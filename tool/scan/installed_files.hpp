// A file of an installed package is judged as a part of that package, also when it is named by its path.
#pragma once

#include "tool/scan/scan.hpp"

namespace torchguard::tool {

// Takes those libraries out of the list that are in the site of an interpreter, and returns them by that.
std::map<std::string, Strings> take_installed_files(Strings& libraries);

// What a scan of their packages says of these files.
Scanned scan_installed_files(const World& world, const policy::Policy& policy, const Strings& files);

}  // namespace torchguard::tool
