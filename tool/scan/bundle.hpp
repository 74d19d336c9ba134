// An unpacked OCI bundle: an image's file system, beside a config.json with its variables and its command.
#pragma once

#include "tool/common/basics.hpp"

namespace torchguard::tool {

struct Bundle {
  std::string root;
  base::Environment variables;
  std::string directory;  // where its command starts
  std::string command;    // the program of that, behind any `env`; or ""
};

// None if the directory is no bundle. Throws BadInput if it is a damaged one.
std::optional<Bundle> read_bundle(const std::string& directory);

}  // namespace torchguard::tool
