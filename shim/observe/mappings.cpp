#include "shim/observe/mappings.hpp"

#include <charconv>

#include "base/files.hpp"
#include "base/text.hpp"

namespace torchguard::shim {

void Mappings::read() {
  text_ = base::read_file("/proc/self/maps").value_or("");
  std::string_view rest = text_;
  for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos; rest.remove_prefix(end + 1)) {
    // START-END PERMISSIONS OFFSET DEVICE INODE PATH
    const std::string_view line = rest.substr(0, end);
    const size_t path = line.find('/');
    if (path == std::string_view::npos ||
        !line.substr(std::min(line.find(' ') + 6, end)).starts_with("00000000 "))
      continue;
    uintptr_t start = 0;
    std::from_chars(line.data(), line.data() + end, start, 16);
    if (!line.ends_with(" (deleted)") && !base::contains(line, "\\"))
      paths_.emplace(start, line.substr(path));
  }
}

std::string_view Mappings::path_at(uintptr_t start) const {
  const auto found = paths_.find(start);
  return found == paths_.end() ? "" : found->second;
}

}  // namespace torchguard::shim
