#include "base/files.hpp"

#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>

#include "base/paths.hpp"
#include "base/sys.hpp"
#include "base/text.hpp"

namespace torchguard::base {
namespace {

const char* located(const std::string& path, LastLink last_link) {
  return g_locate == nullptr ? path.c_str() : g_locate(path, last_link);
}

std::optional<struct stat> status_with(const std::string& path, int flags) {
  const char* place = located(path, flags == 0 ? LastLink::follow : LastLink::keep);
  struct stat result {};
  if (place == nullptr || sys::stat(place, &result, flags) != 0) return std::nullopt;
  return result;
}

void note_unread(const std::string& path) {
  const int error = errno;
  if (g_on_unread != nullptr && error != ENOENT && error != ENOTDIR && error != EISDIR && error != ELOOP &&
      error != ENAMETOOLONG)
    g_on_unread(path, error);
  errno = error;
}

// False if the directory cannot be opened.
template <class Visit>
bool for_each_entry(const std::string& path, const Visit& visit) {
  const Descriptor directory = open_for_reading(path, O_DIRECTORY);
  if (!directory) return false;
  std::vector<char> buffer(8000);
  for (long size = 0; (size = syscall(SYS_getdents64, directory.get(), buffer.data(), buffer.size())) > 0;) {
    for (long offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer.data() + offset);
      const std::string_view name = buffer.data() + offset + offsetof(dirent64, d_name);
      if (name != "." && name != "..") visit(name, entry->d_type);
      offset += entry->d_reclen;
    }
  }
  return true;
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ < 0) return;
  const int error = errno;
  sys::close(fd_);
  errno = error;
}

Descriptor open_for_reading(const std::string& path, int flags) {
  const char* place = located(path, LastLink::follow);
  Descriptor file(place == nullptr ? -1 : sys::open(place, O_RDONLY | O_NONBLOCK | O_NOCTTY | flags));
  if (!file) note_unread(path);
  return file;
}

MappedFile::MappedFile(const std::string& path) {
  const Descriptor file = open_for_reading(path);
  struct stat info {};
  if (!file || sys::fstat(file.get(), &info) != 0 || !S_ISREG(info.st_mode)) return;
  const auto size = static_cast<size_t>(info.st_size);
  if (const void* data = sys::map(size, file.get())) bytes_ = {static_cast<const char*>(data), size};
  if (bytes_.empty() && size != 0) note_unread(path);
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) sys::unmap(bytes_.data(), bytes_.size());
}

void MappedFile::release_pages() const { syscall(SYS_madvise, bytes_.data(), bytes_.size(), MADV_DONTNEED); }

std::optional<struct stat> status(const std::string& path) { return status_with(path, 0); }

std::optional<struct stat> link_status(const std::string& path) {
  return status_with(path, AT_SYMLINK_NOFOLLOW);
}

FileId file_id(const std::string& path) {
  const auto info = status(path);
  return info ? FileId::of(*info) : FileId{};
}

bool exists(const std::string& path) { return status(path).has_value(); }

bool is_directory(const std::string& path) {
  const auto info = status(path);
  return info && S_ISDIR(info->st_mode);
}

bool same_file(const std::string& a, const std::string& b) {
  const FileId id = file_id(a);
  return id && id == file_id(b);
}

std::optional<std::string> read_file(const std::string& path, size_t limit) {
  const Descriptor file = open_for_reading(path);
  struct stat info {};
  if (!file || sys::fstat(file.get(), &info) != 0) return std::nullopt;
  std::string text;
  const size_t expected =
      std::max<size_t>(static_cast<size_t>(info.st_size) + 1, 4000);  // /proc's files say 0
  size_t used = 0;
  while (used < limit) {
    if (used == text.size()) text.resize(std::min(used < expected ? expected : 2 * used, limit));
    const long count = sys::read(file.get(), text.data() + used, text.size() - used);
    if (count < 0 && errno != EINTR) {
      note_unread(path);
      return std::nullopt;
    }
    if (count == 0) break;
    used += static_cast<size_t>(std::max(count, 0L));
  }
  text.resize(used);
  return text;
}

size_t write_quietly(int fd, std::string_view data, Signals signals) {
  const auto bit = [](int signal) { return uint64_t{1} << (signal - 1); };
  const uint64_t blocked = bit(SIGPIPE) | bit(SIGXFSZ);
  uint64_t previous = 0;
  uint64_t pending = 0;
  if (signals == Signals::block) syscall(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &previous, sizeof blocked);
  if ((previous & blocked) != 0) syscall(SYS_rt_sigpending, &pending, sizeof pending);

  size_t done = 0;
  int error = 0;
  while (done < data.size() && error == 0) {
    const long count = sys::write(fd, data.data() + done, data.size() - done);
    if (count > 0) done += static_cast<size_t>(count);
    if (count == 0) error = EIO;
    if (count < 0 && errno != EINTR) error = errno;
  }
  if (error == EPIPE || error == EFBIG) {
    const uint64_t raised = bit(error == EPIPE ? SIGPIPE : SIGXFSZ) & ~pending;
    const timespec at_once{};
    syscall(SYS_rt_sigtimedwait, &raised, nullptr, &at_once, sizeof raised);
  }
  if (signals == Signals::block)
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &previous, nullptr, sizeof previous);
  errno = error;
  return done;
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  for_each_entry(path, [&](std::string_view name, int) { names.emplace_back(name); });
  std::sort(names.begin(), names.end());
  return names;
}

std::optional<std::vector<DirectoryEntry>> directory_entries(const std::string& path) {
  std::vector<DirectoryEntry> entries;
  const auto add = [&](std::string_view name, int type) {
    entries.push_back({std::string(name), type == DT_REG});
  };
  if (!for_each_entry(path, add)) return std::nullopt;
  std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  return entries;
}

bool make_directories(const std::string& path, int mode) {
  const auto make = [&] {
    return syscall(SYS_mkdirat, AT_FDCWD, path.c_str(), mode) == 0 || errno == EEXIST;
  };
  if (make()) return true;
  const std::string parent = directory_name(path);
  return errno == ENOENT && parent != path && make_directories(parent, mode) && make();
}

std::string current_directory() {
  if (g_locate != nullptr) return g_directory_in_root;
  std::string path(PATH_MAX, '\0');
  return syscall(SYS_getcwd, path.data(), path.size()) > 0 && path[0] == '/' ? path.c_str() : "";
}

std::string link_target(const std::string& path) {
  const char* place = located(path, LastLink::keep);
  if (place == nullptr) return "";
  for (const long room : {200, PATH_MAX}) {
    std::string target(room, '\0');
    const long size = syscall(SYS_readlinkat, AT_FDCWD, place, target.data(), room);
    if (size < room) return target.erase(std::max(size, 0L));
  }
  return "";
}

std::string real_path(const std::string& path, KnownLinks* known) {
  std::string rest = path.starts_with('/') ? path : join_path(current_directory(), path);
  std::string done;
  int links = 0;
  for (size_t start = 0; start < rest.size();) {
    const size_t end = std::min(rest.find('/', start), rest.size());
    const std::string_view part = std::string_view(rest).substr(start, end - start);
    start = end + 1;
    if (part.empty() || part == ".") continue;
    if (part == "..") {
      done.resize(done.empty() ? 0 : done.rfind('/'));
      continue;
    }
    const size_t parent = done.size();
    done.append("/").append(part);
    if (known != nullptr && !known->contains(done)) known->emplace(done, link_target(done));
    const std::string target = known != nullptr ? known->at(done) : link_target(done);
    if (target.empty() || ++links > 40) continue;
    done.resize(target[0] == '/' ? 0 : parent);
    rest = target + rest.substr(end);
    start = 0;
  }
  return done.empty() ? "/" : done;
}

namespace {

// Adds the entries of `parent` that match one part of a pattern. False if the budget has run out.
bool add_matching_entries(const std::string& parent, const std::string& part, GlobBudget* budget,
                          Strings& matches) {
  constexpr size_t kMostMatches = 4096;
  const Strings names = list_directory(parent.empty() ? "." : parent);
  if (budget != nullptr && !budget->spend(1, names.size() * (1 + part.size() / 16))) return false;
  for (const std::string& name : names) {
    const bool hidden = name.starts_with('.') && !part.starts_with('.');
    if (!hidden && matches.size() < kMostMatches && glob_match(part, name)) {
      matches.push_back(join_path(parent, name));
    }
  }
  return true;
}

}  // namespace

std::vector<std::string> expand_glob(std::string_view pattern, GlobBudget* budget) {
  std::vector<std::string> paths = {pattern.starts_with('/') ? "/" : ""};
  for (const std::string& part : split(pattern, "/")) {
    if (part.empty()) continue;
    std::vector<std::string> next;
    for (const std::string& parent : paths) {
      if (!has_wildcard(part)) {
        next.push_back(join_path(parent, unescape_glob(part)));
      } else if (!add_matching_entries(parent, part, budget, next)) {
        return {};
      }
    }
    paths = std::move(next);
    if (budget != nullptr && !budget->spend(0, paths.size())) return {};
  }
  if (budget != nullptr && !budget->spend(paths.size())) return {};
  std::erase_if(paths, [](const std::string& path) { return !exists(path); });
  return paths;
}

}  // namespace torchguard::base
