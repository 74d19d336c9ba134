#include "tool/apply/new_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/files.hpp"
#include "base/paths.hpp"

namespace torchguard::tool {
namespace {

[[noreturn]] void cannot_write(const std::string& path) {
  throw BadInput("cannot write " + path + ": " + base::error_text(errno));
}

struct stat parent_status(const std::string& path) {
  const auto status = base::status(base::directory_name(path));
  if (!status) cannot_write(path);
  return *status;
}

// Only root may give a file away, but any member of the group may at least set the group.
void take_owner(const std::string& path, const struct stat& model) {
  if (lchown(path.c_str(), model.st_uid, model.st_gid) != 0)
    std::ignore = lchown(path.c_str(), -1, model.st_gid);
}

void give_to_parents_owner(const std::string& path, const struct stat& parent) {
  if (geteuid() == 0) take_owner(path, parent);
}

// The file must not exist yet, so no link is followed. `shown` is the path that an error names.
void create_file(const std::string& file, std::string_view bytes, const std::string& shown) {
  const base::Descriptor out(open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!out) cannot_write(shown);
  if (base::write_quietly(out.get(), bytes) == bytes.size()) {
    sync_file_range(out.get(), 0, 0, SYNC_FILE_RANGE_WRITE);  // so that flush() has less to wait for
    return;
  }
  const int error = errno;
  unlink(file.c_str());
  errno = error;
  cannot_write(shown);
}

struct stat create_copy(const std::string& from, const std::string& to, const std::string& shown) {
  const base::MappedFile source(from);
  const auto status = base::status(from);
  if (!status || static_cast<size_t>(status->st_size) != source.bytes().size())
    throw BadInput("cannot read " + from);
  create_file(to, source.bytes(), shown);
  return *status;
}

}  // namespace

void make_directory(const std::string& directory) {
  if (base::is_directory(directory)) return;
  make_directory(base::directory_name(directory));
  const struct stat parent = parent_status(directory);
  // mkdir sets the whole mode, since a later chmod by a user outside the group would drop the setgid bit.
  const mode_t mask = umask(0);
  const bool is_made = mkdir(directory.c_str(), (parent.st_mode & 0775) | S_IRWXU) == 0;
  umask(mask);
  if (!is_made) cannot_write(directory);
  give_to_parents_owner(directory, parent);
}

void make_draft(const std::string& draft, const std::string& path, const Edit& edit) {
  const struct stat parent = parent_status(draft);
  mode_t mode = (parent.st_mode & 0664) | S_IRUSR | S_IWUSR;
  if (edit.kind == Edit::Kind::link) {
    if (symlink(edit.value.c_str(), draft.c_str()) != 0) cannot_write(path);
    give_to_parents_owner(draft, parent);
    return;
  }
  if (edit.kind == Edit::Kind::text) {
    create_file(draft, edit.value, path);
  } else if ((create_copy(edit.value, draft, path).st_mode & S_IXUSR) != 0) {
    mode |= parent.st_mode & 0111;
  }
  give_to_parents_owner(draft, parent);
  if (const auto old = base::status(path); old && edit.kind == Edit::Kind::text) {
    take_owner(draft, *old);
    mode = old->st_mode & ACCESSPERMS;
  }
  chmod(draft.c_str(), mode);
}

void link_or_copy(const std::string& from, const std::string& to) {
  if (link(from.c_str(), to.c_str()) == 0) return;
  if (const std::string target = base::link_target(from); !target.empty()) {
    if (symlink(target.c_str(), to.c_str()) != 0) cannot_write(to);
    return;
  }
  const struct stat status = create_copy(from, to, to);
  take_owner(to, status);
  chmod(to.c_str(), status.st_mode & ACCESSPERMS);
  const std::array times = {status.st_atim, status.st_mtim};
  utimensat(AT_FDCWD, to.c_str(), times.data(), 0);
  flush(to);
}

void rename_file(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) cannot_write(to);
}

void flush(const std::string& path) {
  const base::Descriptor file = base::open_for_reading(path, O_NOFOLLOW);
  // A network file system may tell only now that it is full.
  if (file && fsync(file.get()) != 0 && errno != EINVAL) cannot_write(path);
}

}  // namespace torchguard::tool
