// Which torch is installed, and what it was built for.
#pragma once

#include "installs/packages.hpp"

namespace torchguard::installs {

struct TorchBuild {
  // Empty for "".
  static TorchBuild at(const std::string& directory, Installed& installed);

  std::string directory;
  std::string version;
  int64_t cuda = 0;                  // its major version; 0 for none
  const Package* package = nullptr;  // null without metadata

  std::string label() const { return version.empty() ? "torch" : "torch " + version; }
  // Whether it is a wheel that an index has, so that the index has packages that fit it.
  bool is_from_an_index() const;
};

// "cu128" for "2.8.0+cu128".
std::string local_part(const std::string& version);

// The index that has a version: "" for the default one, and nothing if no known index does.
std::optional<std::string> index_of(const Package& package);

}  // namespace torchguard::installs
