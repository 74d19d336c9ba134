#include "tool/apply/file_change.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/paths.hpp"
#include "tool/launch/basics.hpp"

namespace torchguard::tool {
namespace {

std::string nearest_existing(std::string path) {
  for (size_t missing = missing_directories(path); missing > 0; --missing) path = base::directory_name(path);
  return path;
}

// Under root's umask of 077, other users of the environment could not read what is made.
bool make_readable_directories(const std::string& directory, mode_t mode) {
  const mode_t mask = umask(0);
  const bool made = base::make_directories(directory, static_cast<int>(mode | S_IRWXU));
  umask(mask);
  return made;
}

// Sets errno on failure.
bool write_and_rename(const std::string& file, const std::string& text, mode_t new_mode) {
  std::string scratch = base::directory_name(file) + "/.torchguard-XXXXXX";
  const base::Descriptor out(mkostemp(scratch.data(), O_CLOEXEC));
  if (!out) return false;
  const auto old = base::status(file);
  // Only root may give a file away, but any member of its group may keep that.
  if (old && fchown(out.get(), old->st_uid, old->st_gid) != 0)
    std::ignore = fchown(out.get(), -1, old->st_gid);
  fchmod(out.get(), old ? old->st_mode & ALLPERMS : new_mode);
  if (base::write_quietly(out.get(), text) == text.size() && fsync(out.get()) == 0 &&
      std::rename(scratch.c_str(), file.c_str()) == 0)
    return true;
  const int error = errno;
  unlink(scratch.c_str());
  errno = error;
  return false;
}

}  // namespace

size_t missing_directories(const std::string& directory) {
  const std::string parent = base::directory_name(directory);
  return base::exists(directory) || parent == directory ? 0 : 1 + missing_directories(parent);
}

bool can_write(const std::string& path) { return access(nearest_existing(path).c_str(), W_OK) == 0; }

FileChange replace_file(const std::string& file, const std::string& text) {
  const std::string real = base::real_path(file);
  const std::string directory = base::directory_name(real);
  FileChange change{real, base::read_file(real), missing_directories(directory)};
  if (change.previous == text) return change;
  const auto parent = base::status(nearest_existing(directory));
  const mode_t mode = parent ? parent->st_mode & 0755 : 0755;
  const bool is_lost = !change.previous && base::exists(real);  // there, but it cannot be read
  if (is_lost) errno = EACCES;
  if (!is_lost && can_write(real) && make_readable_directories(directory, mode) &&
      write_and_rename(real, text, mode & 0644))
    return change;
  const std::string cause = base::error_text(errno);
  remove_empty_directories(directory, change.new_directories);
  throw BadInput("cannot write " + file + ": " + cause);
}

void undo(const FileChange& change) {
  if (change.previous) {
    replace_file(change.file, *change.previous);
    return;
  }
  if (unlink(change.file.c_str()) != 0 && errno != ENOENT)
    throw BadInput("cannot remove " + change.file + ": " + base::error_text(errno));
  remove_empty_directories(base::directory_name(change.file), change.new_directories);
}

void remove_empty_directories(std::string directory, size_t count) {
  for (; count > 0 && rmdir(directory.c_str()) == 0; --count) directory = base::directory_name(directory);
}

DirectoryLock::DirectoryLock(const std::string& file)
    : directory_(base::open_for_reading(nearest_existing(base::directory_name(base::real_path(file))),
                                        O_DIRECTORY)) {
  constexpr int kMostTries = 200;  // someone else's lock of the directory must not stop us for good
  for (int tries = 0;
       flock(directory_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && tries < kMostTries; ++tries)
    usleep(10'000);
}

}  // namespace torchguard::tool
