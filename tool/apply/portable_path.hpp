// Paths in terms that hold on other machines too.
#pragma once

#include "base/text.hpp"

namespace torchguard::tool {

struct NamedRoot {
  std::string directory;
  std::string written;  // such as "${TORCH}"
};

// Whether a policy would take this text literally.
bool fits_a_policy(const std::string& text);

// The path below the first root that holds it, or else below a system directory; "" if there is none.
std::string portable_path(const std::string& path, std::vector<NamedRoot> roots, const std::string& arch);

}  // namespace torchguard::tool
