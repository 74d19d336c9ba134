#include "shim/runtime/startup.hpp"

#include <sys/auxv.h>

#include <sys/ioctl.h>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
#include <new>

#include "base/sys.hpp"
#include "shim/runtime/heap.hpp"
#include "shim/runtime/link_map.hpp"
#include "shim/runtime/preloads.hpp"

namespace torchguard::shim {
namespace {

constinit Startup g_startup;
constinit bool g_captured = false;
constinit std::array<char, PATH_MAX> g_directory{};
alignas(PageText) constinit std::array<char, sizeof(PageText)> g_environment_storage{};

std::optional<base::FileId> file_at(int fd) {
  struct stat status {};
  return base::sys::fstat(fd, &status) == 0 ? std::optional(base::FileId::of(status)) : std::nullopt;
}

bool has_entry(std::string_view environment, std::string_view start) {
  for (size_t at = 0; (at = environment.find(start, at)) != std::string_view::npos; ++at) {
    if (at == 0 || environment[at - 1] == '\0') return true;
  }
  return false;
}

// /proc has the variables from before any constructor could change them. Under an emulator it has
// the emulator's, which do not preload us.
std::string_view capture_environment() {
  auto* text = new (g_environment_storage.data()) PageText;
  const int fd = base::sys::open("/proc/self/environ", O_RDONLY);
  if (fd >= 0) {
    for (long size = 0; (size = base::sys::read(fd, g_directory.data(), g_directory.size())) > 0;) {
      text->append({g_directory.data(), static_cast<size_t>(size)});
    }
    base::sys::close(fd);
  }
  const bool is_ours = has_entry(text->view(), "LD_PRELOAD=");
  const size_t skipped = is_ours ? 0 : text->view().size();
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    // Some releases of glibc cut this one at its colons where /proc shows it. The later entry counts.
    if (!is_ours || std::string_view(*entry).starts_with("GLIBC_TUNABLES="))
      text->append({*entry, std::strlen(*entry) + 1});
  }
  for (const char* entry : take_handover()) {
    if (entry != nullptr) text->append({entry, std::strlen(entry) + 1});
  }
  return text->view().substr(skipped);
}

}  // namespace

const Startup& startup() {
  if (g_captured) return g_startup;
  g_captured = true;
  if (getauxval(AT_SECURE) != 0) return g_startup;
  const int saved = errno;
  const std::optional<base::FileId> standard_error = file_at(STDERR_FILENO);
  g_startup.has_standard_error = standard_error.has_value();
  g_startup.standard_error = standard_error.value_or(base::FileId());
  g_startup.environment = capture_environment();
  if (syscall(SYS_getcwd, g_directory.data(), g_directory.size()) > 0 && g_directory[0] == '/') {
    g_startup.directory = g_directory.data();
  }
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) ++g_startup.object_count;
  constexpr char kOff[] = "TORCHGUARD_MODE=off";
  g_startup.enabled = !has_entry(g_startup.environment, {kOff, sizeof kOff}) && is_first_guard();
  errno = saved;
  return g_startup;
}

bool is_standard_error_usable() {
  const std::optional<base::FileId> now = file_at(STDERR_FILENO);
  if (!now) return false;
  winsize size{};
  if (now == file_at(STDOUT_FILENO) || syscall(SYS_ioctl, STDERR_FILENO, TIOCGWINSZ, &size) == 0) return true;
  // A host redirects it with dup2, whose result is not close-on-exec.
  return startup().has_standard_error &&
         (now == startup().standard_error || syscall(SYS_fcntl, STDERR_FILENO, F_GETFD) == 0);
}

}  // namespace torchguard::shim
