// Files and directories, without the C library's allocator or its interposable functions.
#pragma once

#include <sys/stat.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace torchguard::base {

// The loader's notion of "the same file".
struct FileId {
  uint64_t device = 0;
  uint64_t inode = 0;

  static FileId of(const struct stat& status) { return {status.st_dev, status.st_ino}; }
  explicit operator bool() const { return inode != 0; }
  auto operator<=>(const FileId&) const = default;  // NOLINT(modernize-use-nullptr): clang 14 misreads this
};

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// A regular file mapped read-only; empty if it cannot be.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  // Lets go of the pages that have been read. They come back when they are read again.
  void release_pages() const;

 private:
  std::string_view bytes_;
};

// Set by base/root.hpp: where a path is on this machine, or null with errno.
enum class LastLink { follow, keep };
inline const char* (*g_locate)(const std::string& path, LastLink last_link) = nullptr;
inline const char* g_directory_in_root = "/";  // the working directory, while that is set

// Set by the tool: told of a file that is there, and could not be opened, read or mapped.
inline void (*g_on_unread)(const std::string& path, int error) = nullptr;

// Never waits for a FIFO's writer. On failure errno says why.
Descriptor open_for_reading(const std::string& path, int flags = 0);

std::optional<struct stat> status(const std::string& path);
std::optional<struct stat> link_status(const std::string& path);
FileId file_id(const std::string& path);
bool exists(const std::string& path);
bool is_directory(const std::string& path);
bool same_file(const std::string& a, const std::string& b);

// At most `limit` bytes. On failure errno says why.
std::optional<std::string> read_file(const std::string& path, size_t limit = size_t{64} << 20);

// Writes without raising SIGPIPE or SIGXFSZ. Returns the bytes written; if short, errno says why.
enum class Signals { block, already_blocked };
size_t write_quietly(int fd, std::string_view data, Signals signals = Signals::block);

// Sorted entry names, without "." and "..".
std::vector<std::string> list_directory(const std::string& path);
// The same, with what the directory says of each. On failure errno says why.
struct DirectoryEntry {
  std::string name;
  bool is_regular = false;  // known to be a regular file
};
std::optional<std::vector<DirectoryEntry>> directory_entries(const std::string& path);
bool make_directories(const std::string& path, int mode);

std::string current_directory();
std::string link_target(const std::string& path);

// Absolute and free of symlinks as far as the path exists; the rest is kept as written.
// With `known`, each part is asked of the file system only once.
using KnownLinks = std::unordered_map<std::string, std::string>;
std::string real_path(const std::string& path, KnownLinks* known = nullptr);

// A limit on the work of expanding patterns that come from someone else's file.
class GlobBudget {
 public:
  // False once the limit is reached.
  bool spend(size_t files, size_t names = 0) {
    return (left_ -= static_cast<int64_t>(files * kNamesPerFile + names)) > 0;
  }
  bool is_spent() const { return left_ <= 0; }

 private:
  static constexpr int64_t kNamesPerFile = 20;
  int64_t left_ = 10'000 * kNamesPerFile;
};

// The existing paths that match a shell pattern, sorted. A backslash escapes.
std::vector<std::string> expand_glob(std::string_view pattern, GlobBudget* budget = nullptr);

}  // namespace torchguard::base
