#include "tool/apply/portable_path.hpp"

#include "base/paths.hpp"

namespace torchguard::tool {

bool fits_a_policy(const std::string& text) {
  return base::printable(text) == text && text.find_first_of("\"\\$*?[{:,;") == std::string::npos;
}

std::string portable_path(const std::string& path, std::vector<NamedRoot> roots, const std::string& arch) {
  for (const char* system : {"/usr", "/opt", "/lib", "/lib64"}) roots.push_back({system, system});
  for (const auto& [directory, written] : roots) {
    if (!base::is_within(path, directory) || !fits_a_policy(path.substr(directory.size()))) continue;
    return written + base::replace_all(path.substr(directory.size()), arch + "-linux", "${ARCH}-linux");
  }
  return "";
}

}  // namespace torchguard::tool
