// What an undo would do to the installed packages. A journal tells that by the records among its paths.
#pragma once

#include "tool/apply/journal.hpp"

namespace torchguard::tool {

// The paths of the dist-info directories and conda records that an interpreter has.
Strings record_paths(const std::string& python);
// Their names alone.
Strings installed_records(const std::string& python);

// Such as "ops 1.1 -> 1.0".
Strings undone_packages(const Journal& journal);

// How the undo would harm a package that was installed after the repair, or "".
std::string objection_of_later_installs(const Journal& journal, const std::string& python);

}  // namespace torchguard::tool
