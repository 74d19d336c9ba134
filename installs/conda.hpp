// conda's records of the packages in an environment.
#pragma once

#include <string>
#include <vector>
#include "base/text.hpp"
#include "installs/package.hpp"

namespace torchguard::installs {

// The packages of an environment, from the names of the files in its conda-meta. No file is read.
std::vector<Package> conda_packages(const std::string& prefix);

// The package that a path such as conda-meta/NAME-VERSION-BUILD.json stands for; nothing for another path.
std::optional<Package> conda_package_of(const std::string& record);

struct CondaRecord {
  std::string channel;
  std::string cached;  // the directory from which its files are linked
  base::Strings depends;
  base::Strings files;  // below the environment
};
CondaRecord read_conda_record(const Package& package);

// Whether a package meets a line of `depends`, such as "libcodec >=1.2,<2.0a0 *_cpu". True if that cannot be
// told.
bool meets_match_spec(const Package& package, const std::string& spec);

// The lines of its `depends` for which nothing, or the wrong release, is installed.
base::Strings unmet_depends(const Package& package);

// Removes the user, password and token from each URL in the text.
std::string without_credentials(const std::string& text);

}  // namespace torchguard::installs
