#include "tool/common/read_failures.hpp"

#include <mutex>
#include "base/files.hpp"

namespace torchguard::tool {
namespace {

std::mutex g_unread_mutex;
std::map<std::string, int> g_unread;

}  // namespace

void watch_for_unread_files() {
  base::g_on_unread = [](const std::string& path, int error) {
    const std::lock_guard lock(g_unread_mutex);
    if (!path.starts_with("/proc/")) g_unread.emplace(path, error);
  };
}

std::map<std::string, int> unread_files() {
  const std::lock_guard lock(g_unread_mutex);
  return g_unread;
}

Strings failed_reads() {
  Strings lines;
  for (const auto& [path, error] : unread_files()) {
    if (error != EACCES && error != EPERM && error != ENXIO)
      lines.push_back("cannot read " + path + ": " + base::error_text(error));
  }
  return lines;
}

}  // namespace torchguard::tool
