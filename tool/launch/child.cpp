#include "tool/launch/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>

#include "base/files.hpp"
#include "tool/launch/supervision.hpp"

namespace torchguard::tool {
namespace {

std::vector<char*> pointers_to(Strings& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Returns only on failure.
void become(const ChildSpec& spec, bool is_traced, int output) {
  if (spec.on_output) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
  }
  if (!spec.directory.empty() && chdir(spec.directory.c_str()) != 0) return;
  ChildSpec started = spec;
  if (!is_traced && !spec.dump_directory.empty())
    started.environment[trace::kDumpVariable] = spec.dump_directory;
  execute(started);
}

void pass_output(const ChildSpec& spec, int output) {
  constexpr int kMostBlocks = 32;  // or a child that never stops writing would keep its time limit away
  std::array<char, 1 << 16> block{};
  for (int blocks = 0; spec.on_output && blocks < kMostBlocks; ++blocks) {
    const ssize_t count = read(output, block.data(), block.size());
    if (count <= 0) return;
    spec.on_output({block.data(), static_cast<size_t>(count)});
  }
}

// Returns the last signal that was passed on, or 0.
int wait_for(const ChildSpec& spec, const sigset_t& watched, int output, const Tracer* tracer,
             ChildExit& ending) {
  using Clock = std::chrono::steady_clock;
  auto deadline =
      spec.timeout == 0 ? Clock::time_point::max() : Clock::now() + std::chrono::seconds(spec.timeout);
  const int target = spec.on_output ? -ending.pid : ending.pid;
  const base::Descriptor signals(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
  int status = 0;
  int passed_on = 0;
  while (tracer != nullptr ? !tracer->has_ended() : waitpid(ending.pid, &status, WNOHANG) == 0) {
    if (Clock::now() > deadline) {
      ending.timed_out = true;
      kill(target, SIGKILL);
      kill(ending.pid, SIGKILL);  // it may have left its group
    }
    std::array<pollfd, 2> sources = {pollfd{signals.get(), POLLIN}, {output, POLLIN}};
    poll(sources.data(), sources.size(), spec.on_output ? 100 : 1000);
    pass_output(spec, output);
    signalfd_siginfo info{};
    // The terminal's own signals reach a child in our process group without help.
    if (read(signals.get(), &info, sizeof info) > 0 && info.ssi_signo != SIGCHLD &&
        (info.ssi_code != SI_KERNEL || target < 0)) {
      kill(target, passed_on = static_cast<int>(info.ssi_signo));
      if (spec.on_output) deadline = std::min(deadline, Clock::now() + std::chrono::milliseconds(500));
    }
    if (spec.while_waiting) spec.while_waiting();
  }
  if (tracer != nullptr) {
    status = tracer->wait_status();
    ending.failures = tracer->failures();
  }
  ending.take_wait_status(status);
  return passed_on;
}

void add_dumped_crashes(const ChildSpec& spec, ChildExit& ending) {
  for (CrashDump& dump : read_crash_dumps(spec.dump_directory))
    ending.failures.push_back({dump.pid, dump.parent, dump.stack.program(), spec.environment, 0, dump.signal,
                               std::move(dump.stack)});
}

}  // namespace

void ChildExit::take_wait_status(int wait_status) {
  status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 0;
  signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
}

std::pair<base::Descriptor, base::Descriptor> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw BadInput("cannot start a process: " + base::error_text(errno));
  return {base::Descriptor(ends[0]), base::Descriptor(ends[1])};
}

void execute(const ChildSpec& spec) {
  if (spec.before_exec) spec.before_exec();
  Strings arguments = spec.arguments;
  Strings variables;
  for (const auto& [name, value] : spec.environment) variables.push_back(name + "=" + value);
  execvpe(spec.program.c_str(), pointers_to(arguments).data(), pointers_to(variables).data());
}

void exit_unstarted(int to_parent) {
  const int error = errno;
  base::write_quietly(to_parent, {reinterpret_cast<const char*>(&error), sizeof error});
  _exit(error == ENOENT ? 127 : 126);
}

ChildExit run_child(const ChildSpec& spec) {
  const sigset_t original = original_signal_mask();
  sigset_t watched = stopping_signals();
  sigset_t previous;
  sigaddset(&watched, SIGCHLD);
  if (spec.on_output) check_for_interruption();
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  auto [from_child, to_parent] = make_pipe();
  auto [from_parent, to_child] = make_pipe();
  // Its writing end stays open here too, so the pipe is never at its end.
  auto [output, to_output] = make_pipe();
  fcntl(output.get(), F_SETFL, O_NONBLOCK);
  sigprocmask(SIG_BLOCK, &watched, &previous);
  ChildExit ending;
  ending.pid = fork();
  if (ending.pid == 0) {
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &original, nullptr);
    to_child = base::Descriptor();
    char is_traced = 0;  // the wait lets a tracer attach first
    if (read(from_parent.get(), &is_traced, 1) == 1) become(spec, is_traced != 0, to_output.get());
    exit_unstarted(to_parent.get());
  }
  if (ending.pid < 0) throw BadInput("cannot start a process: " + base::error_text(errno));
  to_parent = base::Descriptor();
  std::optional<Tracer> tracer;
  ending.was_traced = spec.traced && tracer.emplace(ending.pid).is_attached();
  base::write_quietly(to_child.get(), std::string(1, static_cast<char>(ending.was_traced)));
  if (read(from_child.get(), &ending.exec_error, sizeof ending.exec_error) < 0) ending.exec_error = 0;
  const int passed_on = wait_for(spec, watched, output.get(), ending.was_traced ? &*tracer : nullptr, ending);
  tracer.reset();
  if (spec.on_output) {
    const auto drain = std::bind_front(pass_output, std::cref(spec), output.get());
    ending.left_running = end_descendants(drain);
    kill(-ending.pid, SIGKILL);
    drain();
  }
  if (passed_on != 0 && spec.on_output) {
    raise(passed_on);  // it is held until all is cleaned up, or else ends us here
    sigprocmask(SIG_SETMASK, &previous, nullptr);
    throw BadInput("interrupted");
  }
  sigprocmask(SIG_SETMASK, &previous, nullptr);
  if (!spec.dump_directory.empty()) add_dumped_crashes(spec, ending);
  return ending;
}

std::string Captured::cause() const {
  if (ending.exec_error != 0) return base::error_text(ending.exec_error);
  if (ending.timed_out) return "it did not finish";
  if (ending.signal != 0) return "it was killed by signal " + std::to_string(ending.signal);
  const Strings lines = base::split(base::trim(output), "\n");
  return lines.empty() ? "it exited with status " + std::to_string(ending.status) : lines.back();
}

Captured capture(ChildSpec spec) {
  Captured captured;
  spec.on_output = [&](std::string_view text) { captured.output += text; };
  captured.ending = run_child(spec);
  return captured;
}

}  // namespace torchguard::tool
