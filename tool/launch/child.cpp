#include "tool/launch/child.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>

#include "base/files.hpp"

namespace torchguard::tool {
namespace {

std::vector<char*> pointers_to(Strings& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Returns only on failure.
void become(const ChildSpec& spec, bool is_traced) {
  if (!spec.output.empty()) {
    setpgid(0, 0);
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(open(spec.output.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
  }
  if (!spec.directory.empty() && chdir(spec.directory.c_str()) != 0) return;
  Strings arguments = spec.arguments;
  Strings variables;
  for (const auto& [name, value] : spec.environment) variables.push_back(name + "=" + value);
  if (!is_traced && !spec.dump_directory.empty())
    variables.push_back(trace::kDumpVariable + ("=" + spec.dump_directory));
  execvpe(spec.program.c_str(), pointers_to(arguments).data(), pointers_to(variables).data());
}

// Returns the last signal that was passed on, or 0.
int wait_for(const ChildSpec& spec, const sigset_t& watched, const Tracer* tracer, ChildExit& ending) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(spec.timeout);
  const int target = spec.output.empty() ? ending.pid : -ending.pid;
  int status = 0;
  int passed_on = 0;
  while (tracer != nullptr ? !tracer->has_ended() : waitpid(ending.pid, &status, WNOHANG) == 0) {
    siginfo_t info{};
    const timespec tick{spec.while_waiting ? 0 : 1, 100'000'000};
    const int signal = sigtimedwait(&watched, &info, &tick);
    // The terminal's own signals reach a child in our process group without help.
    if (signal > 0 && signal != SIGCHLD && (info.si_code != SI_KERNEL || target < 0))
      kill(target, passed_on = signal);
    if (spec.while_waiting && signal != SIGCHLD) spec.while_waiting();
    ending.timed_out = spec.timeout != 0 && std::chrono::steady_clock::now() > deadline;
    if (ending.timed_out) kill(target, SIGKILL);
  }
  if (tracer != nullptr) {
    status = tracer->wait_status();
    ending.failures = tracer->failures();
  }
  ending.status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  ending.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  return passed_on;
}

std::pair<base::Descriptor, base::Descriptor> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw BadInput("cannot start a process: " + base::error_text(errno));
  return {base::Descriptor(ends[0]), base::Descriptor(ends[1])};
}

void add_dumped_crashes(const ChildSpec& spec, ChildExit& ending) {
  for (CrashDump& dump : read_crash_dumps(spec.dump_directory))
    ending.failures.push_back({dump.pid, dump.parent, dump.stack.program(), spec.environment, 0, dump.signal,
                               std::move(dump.stack)});
}

}  // namespace

ChildExit run_child(const ChildSpec& spec) {
  sigset_t watched;
  sigset_t previous;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2})
    sigaddset(&watched, signal);
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  auto [from_child, to_parent] = make_pipe();
  auto [from_parent, to_child] = make_pipe();
  sigprocmask(SIG_BLOCK, &watched, &previous);
  ChildExit ending;
  ending.pid = fork();
  if (ending.pid == 0) {
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &previous, nullptr);
    to_child = base::Descriptor();
    char is_traced = 0;  // the wait lets a tracer attach first
    if (read(from_parent.get(), &is_traced, 1) == 1) become(spec, is_traced != 0);
    const int error = errno;
    base::write_quietly(to_parent.get(), {reinterpret_cast<const char*>(&error), sizeof error});
    _exit(error == ENOENT ? 127 : 126);
  }
  if (ending.pid < 0) throw BadInput("cannot start a process: " + base::error_text(errno));
  to_parent = base::Descriptor();
  std::optional<Tracer> tracer;
  ending.was_traced = spec.traced && tracer.emplace(ending.pid).is_attached();
  base::write_quietly(to_child.get(), std::string(1, static_cast<char>(ending.was_traced)));
  if (read(from_child.get(), &ending.exec_error, sizeof ending.exec_error) < 0) ending.exec_error = 0;
  const int passed_on = wait_for(spec, watched, ending.was_traced ? &*tracer : nullptr, ending);
  tracer.reset();
  sigprocmask(SIG_SETMASK, &previous, nullptr);
  if (passed_on != 0 && !spec.output.empty()) throw BadInput("interrupted");
  if (!spec.dump_directory.empty()) add_dumped_crashes(spec, ending);
  return ending;
}

int end_like(const ChildExit& ending) {
  if (ending.signal == 0) return ending.status;
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(ending.signal, SIG_DFL);
  raise(ending.signal);
  return 128 + ending.signal;  // the first process of a container is immune
}

std::string make_scratch_directory() {
  for (const std::string& parent : {base::value_of(environment(), "TMPDIR"), std::string("/tmp"),
                                    std::string("/dev/shm"), base::current_directory()}) {
    std::string path = parent + "/torchguard-XXXXXX";
    if (parent.starts_with('/') && mkdtemp(path.data()) != nullptr) return path;
  }
  return "";
}

}  // namespace torchguard::tool
