#include "tool/staging/read_only.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.hpp"

namespace torchguard::tool {
namespace {

bool write_setting(const char* file, const std::string& text) {
  const base::Descriptor out(open(file, O_WRONLY | O_CLOEXEC));
  return out && write(out.get(), text.data(), text.size()) == std::ssize(text);
}

// In a user namespace root would lose its rights over other users' files, so it never takes one.
bool enter_mount_namespace() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (user == 0) return unshare(CLONE_NEWNS) == 0;
  return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_setting("/proc/self/setgroups", "deny") &&
         write_setting("/proc/self/uid_map", fmt::format("{0} {0} 1", user)) &&
         write_setting("/proc/self/gid_map", fmt::format("{0} {0} 1", group));
}

bool bind_read_only(const std::string& directory) {
  struct statvfs status {};
  if (statvfs(directory.c_str(), &status) != 0) return errno == ENOENT;
  // A user may not drop these, and they have the same values as the flags of a mount.
  const unsigned long kept = status.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);
  return mount(directory.c_str(), directory.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0 &&
         mount(nullptr, directory.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, nullptr) == 0;
}

}  // namespace

bool make_read_only(const Strings& directories) {
  // Without MS_SLAVE, the new mounts would be seen by the whole machine.
  return enter_mount_namespace() && mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0 &&
         std::ranges::all_of(directories, bind_read_only);
}

bool can_make_read_only(const Strings& directories) {
  const pid_t child = fork();
  if (child == 0) _exit(make_read_only(directories) ? 0 : 1);
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace torchguard::tool
