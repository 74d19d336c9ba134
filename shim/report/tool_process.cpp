// The tool is a grandchild. Its parent is a short-lived clone of this thread with exit signal 0, which
// the host's wait() and SIGCHLD handler never see. The tool cannot be that child itself, because exec
// resets the exit signal.
#include "shim/report/tool_process.hpp"

#include <link.h>
#include <poll.h>
#include <sched.h>
#include <sys/wait.h>

#include <valgrind/valgrind.h>
#include <cerrno>
#include <csignal>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "base/sys.hpp"
#include "shim/crash_dump.hpp"
#include "shim/runtime/startup.hpp"
#include "trace/console.hpp"

namespace torchguard::shim {

// The system call, which returns -errno. glibc's wrapper, before 2.25, overwrites the thread id that the
// child shares with this thread, which then deadlocks on a lock that it holds. ThreadSanitizer's takes it for
// a fork.
extern "C" int torchguard_clone(int (*function)(void*), char* top, int flags, void* argument);

namespace {

constexpr int64_t kTimeLimit = 10'000'000;  // microseconds
constexpr size_t kStackCopy = 128 << 10;
constexpr size_t kCloneStack = 64 << 10;

struct Launch {
  const ToolRequest& report;
  char* tool_stack;
  int pipe[2] = {-1, -1};
  int64_t deadline = base::sys::microseconds(CLOCK_MONOTONIC) + kTimeLimit;

  timespec time_left() const {
    const int64_t left = std::max<int64_t>(deadline - base::sys::microseconds(CLOCK_MONOTONIC), 0);
    return {left / 1'000'000, left % 1'000'000 * 1000};
  }
};

int start_tool(void* argument) {
  const Launch& launch = *static_cast<Launch*>(argument);
  const ToolRequest& report = launch.report;
  const char* arguments[] = {report.tool.c_str(), "report", report.log.c_str(), nullptr};
  const char* environment[4] = {};
  for (size_t i = 0; i < report.environment.size(); ++i) environment[i] = report.environment[i].c_str();
  syscall(SYS_setpgid, 0, 0);
  syscall(SYS_dup3, launch.pipe[0], STDIN_FILENO, 0);
  syscall(SYS_fcntl, STDIN_FILENO, F_SETFD, 0);
  syscall(SYS_fcntl, STDERR_FILENO, F_SETFD, report.has_standard_error ? 0 : FD_CLOEXEC);
  // The others stay blocked, so that a closed pipe or a file-size limit cannot stop the tool.
  uint64_t fatal = 0;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTERM})
    fatal |= uint64_t{1} << (signal - 1);
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &fatal, nullptr, sizeof fatal);
  syscall(SYS_execve, arguments[0], arguments, environment);
  return 127;
}

// An unreadable page ends the write with EFAULT instead of a fault.
bool send(const Launch& launch, const void* data, size_t size) {
  const auto* next = static_cast<const char*>(data);
  while (size > 0) {
    const size_t to_page_end = 4096 - reinterpret_cast<uintptr_t>(next) % 4096;
    const long count = base::sys::write(launch.pipe[1], next, std::min(size, to_page_end));
    if (count > 0) {
      next += count;
      size -= static_cast<size_t>(count);
      continue;
    }
    pollfd ready{launch.pipe[1], POLLOUT, 0};
    timespec left = launch.time_left();
    if (errno != EAGAIN || syscall(SYS_ppoll, &ready, 1, &left, nullptr, 0) <= 0) return false;
  }
  return true;
}

Delivery await(const Launch& launch, int tool) {
  const uint64_t child_signal = uint64_t{1} << (SIGCHLD - 1);
  int status = 0;
  while (syscall(SYS_wait4, tool, &status, WNOHANG, nullptr) == 0) {
    const timespec left = launch.time_left();
    if (left.tv_sec == 0 && left.tv_nsec == 0) {
      syscall(SYS_kill, -tool, SIGKILL);
      syscall(SYS_wait4, tool, &status, 0, nullptr);
      return Delivery::timed_out;
    }
    syscall(SYS_rt_sigtimedwait, &child_signal, nullptr, &left, sizeof child_signal);
  }
  return status == 0                  ? Delivery::done
         : WEXITSTATUS(status) == 127 ? Delivery::cannot_start
                                      : Delivery::failed;
}

int supervise(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  const ToolRequest& report = launch.report;
  // Descriptors and dispositions are copies here, so room can be made when the host has none left.
  for (int fd = 3; fd < 32; ++fd) base::sys::close(fd);
  const uint64_t default_action[4] = {};
  syscall(SYS_rt_sigaction, SIGCHLD, default_action, nullptr, 8);
  if (syscall(SYS_pipe2, launch.pipe, O_CLOEXEC) != 0) return static_cast<int>(Delivery::cannot_start);
  const int tool = torchguard_clone(start_tool, launch.tool_stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &launch);
  if (tool < 0) return static_cast<int>(Delivery::cannot_start);
  base::sys::close(launch.pipe[0]);
  syscall(SYS_fcntl, launch.pipe[1], F_SETFL, O_NONBLOCK);
  const uint64_t stack = report.header.registers[trace::RequestHeader::kStackPointer];
  if (send(launch, &report.header, sizeof report.header) &&
      send(launch, report.payload.data(), report.payload.size()) && stack != 0) {
    VALGRIND_DISABLE_ERROR_REPORTING;  // a stack has bytes that were never set
    send(launch, reinterpret_cast<const void*>(stack), kStackCopy);
    VALGRIND_ENABLE_ERROR_REPORTING;
  }
  base::sys::close(launch.pipe[1]);
  return static_cast<int>(await(launch, tool));
}

}  // namespace

std::string find_tool(const std::string& shim_path) {
  const auto own = base::status(shim_path);
  // PREFIX/lib, or PREFIX/lib/TRIPLET. Anywhere else the library was copied alone.
  std::string directory = base::directory_name(shim_path);
  if (!base::base_name(directory).starts_with("lib")) directory = base::directory_name(directory);
  if (!own || !base::base_name(directory).starts_with("lib")) return "";
  std::string tool = base::join_path(base::directory_name(directory), "bin/torchguard");
  const auto status = base::status(tool);
  return status && (status->st_uid == own->st_uid || status->st_uid == 0) ? tool : "";
}

void seal(ToolRequest& report, const LogWriter& log, const Settings& settings) {
  report.log = log.path();
  report.has_standard_error = is_standard_error_usable();
  report.payload.assign(reinterpret_cast<const char*>(report.events.data()),
                        report.events.size() * sizeof report.events[0]);
  report.header.events = report.payload.size();
  report.payload += log.unwritten();
  report.header.records = log.unwritten().size();
  report.header.silent =
      static_cast<int64_t>(settings.verbosity == trace::Verbosity::quiet || !report.has_standard_error);
  for (const std::string name : trace::kTerminalVariables)
    report.environment.push_back(name + "=" + settings.get(name));
  for (const link_map* map = _r_debug.r_map; report.with_stack && map != nullptr; map = map->l_next) {
    report.payload.append(reinterpret_cast<const char*>(&map->l_addr), sizeof map->l_addr)
        .append(map->l_name)
        .push_back('\0');
  }
  report.header.modules = report.payload.size() - report.header.events - report.header.records;
}

Delivery deliver(ToolRequest& report, const ucontext_t* context) {
  auto* stacks = static_cast<char*>(report.tool.empty() ? nullptr : base::sys::map(2 * kCloneStack));
  if (stacks == nullptr) return Delivery::cannot_start;
  if (report.with_stack && context == nullptr) {
    auto* here = reinterpret_cast<ucontext_t*>(stacks);  // too large for a small thread's stack
    if (getcontext(here) == 0) context = here;
  }
  if (report.with_stack && context != nullptr) report.header.registers = registers_of(*context);

  const uint64_t all = ~uint64_t{0};
  uint64_t previous = 0;
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &previous, sizeof all);
  Launch launch{report, stacks + kCloneStack};

  int child = torchguard_clone(supervise, stacks + 2 * kCloneStack, CLONE_VM | CLONE_VFORK, &launch);
  if (child == -EINVAL) {  // qemu-user insists on SIGCHLD
    child = torchguard_clone(supervise, stacks + 2 * kCloneStack, CLONE_VM | CLONE_VFORK | SIGCHLD, &launch);
  }

  int status = 0;
  if (child > 0) syscall(SYS_wait4, child, &status, __WALL, nullptr);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &previous, nullptr, sizeof all);
  base::sys::unmap(stacks, 2 * kCloneStack);
  if (child < 0) return Delivery::cannot_start;
  return WIFEXITED(status) ? static_cast<Delivery>(WEXITSTATUS(status)) : Delivery::failed;
}

}  // namespace torchguard::shim
