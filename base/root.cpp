#include "base/root.hpp"

#include <cerrno>
#include <climits>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "base/sys.hpp"

namespace torchguard::base {
namespace {

class RootedPaths {
 public:
  void start_at(const std::string& directory, const std::string& working_directory) {
    working_directory_ = working_directory;
    directory_ = directory;
    entries_.clear();
  }

  const char* locate(const std::string& path, LastLink last_link) {
    errno = path.empty() ? ENOENT : walk(join_path(working_directory_, path), last_link);
    return errno == 0 ? located_.c_str() : nullptr;
  }

  const char* working_directory() const { return working_directory_.c_str(); }

 private:
  struct Entry {
    int error = 0;
    bool is_directory = false;
    std::string target;  // of a link
  };

  // The kernel's own walk, with its errors. Returns 0 or an errno.
  int walk(std::string rest, LastLink last_link) {
    constexpr int kMostLinks = 40;
    located_ = directory_;
    int links = 0;
    for (size_t start = 0; start < rest.size();) {
      const size_t end = std::min(rest.find('/', start), rest.size());
      const std::string part = rest.substr(start, end - start);
      start = end + 1;
      if (part == ".." && located_.size() > directory_.size()) located_.resize(located_.rfind('/'));
      if (part.empty() || part == "." || part == "..") continue;
      const size_t parent = located_.size();
      located_ += "/" + part;
      const Entry& entry = entry_at(located_);
      const bool is_last = end == rest.size();
      if (entry.error != 0) return entry.error;
      if (entry.target.empty() || (is_last && last_link == LastLink::keep)) {
        if (!is_last && !entry.is_directory) return ENOTDIR;
        continue;
      }
      if (++links > kMostLinks) return ELOOP;
      located_.resize(entry.target[0] == '/' ? directory_.size() : parent);
      rest = entry.target + rest.substr(end);
      start = 0;
    }
    return 0;
  }

  // Nothing above `path` is a link, so the kernel follows none.
  const Entry& entry_at(const std::string& path) {
    const auto [known, fresh] = entries_.try_emplace(path);
    Entry& entry = known->second;
    if (!fresh) return entry;
    struct stat status {};
    if (sys::stat(path.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) entry.error = errno;
    entry.is_directory = S_ISDIR(status.st_mode);
    // Opening a device can have effects, and its contents are not the root's.
    if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) entry.error = ENXIO;
    if (!S_ISLNK(status.st_mode)) return entry;
    entry.target.resize(PATH_MAX);
    entry.target.resize(std::max(readlink(path.c_str(), entry.target.data(), PATH_MAX), ssize_t{0}));
    if (entry.target.empty()) entry.error = ENOENT;
    return entry;
  }

  std::string directory_;
  std::string working_directory_;
  std::string located_;
  std::unordered_map<std::string, Entry> entries_;
};

RootedPaths& rooted_paths() {
  static RootedPaths paths;
  return paths;
}

}  // namespace

Root::Root(const std::string& directory, const std::string& working_directory) {
  rooted_paths().start_at(real_path(directory), working_directory);
  g_directory_in_root = rooted_paths().working_directory();
  g_locate = [](const std::string& path, LastLink last_link) {
    return rooted_paths().locate(path, last_link);
  };
}

Root::~Root() { g_locate = nullptr; }

bool is_in_root() { return g_locate != nullptr; }

}  // namespace torchguard::base
