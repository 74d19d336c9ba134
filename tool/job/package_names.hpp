// Which package a logged library was part of, though that release may have been replaced since.
#pragma once

#include "tool/process/process.hpp"

namespace torchguard::tool {

struct LoggedPackage {
  std::string name;  // "" if it is not known
  std::string version;
};

LoggedPackage package_in(const Process& process, const std::string& path);

// Whether a word names the library's package, or is a part of its file's name.
bool is_named_by(const Process& process, const std::string& path, const std::string& word);

}  // namespace torchguard::tool
