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

// The child gets a process group of its own, dies with us, and writes to `output` instead of the terminal.
void detach_from_terminal(int output) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(STDOUT_FILENO, STDERR_FILENO);
}

// Runs in the child, and returns only on failure.
void set_up_and_execute(const ChildSpec& spec, bool is_traced, int output) {
  if (spec.on_output) detach_from_terminal(output);
  if (!spec.directory.empty() && chdir(spec.directory.c_str()) != 0) return;
  ChildSpec started = spec;
  if (!is_traced && !spec.dump_directory.empty())
    started.environment[trace::kDumpVariable] = spec.dump_directory;
  execute(started);
}

void forward_output(const ChildSpec& spec, int output) {
  // Without a limit, a child that never stops writing would keep us from checking its timeout.
  constexpr int kMostBlocks = 32;
  if (!spec.on_output) return;
  std::array<char, 1 << 16> block{};
  for (int blocks = 0; blocks < kMostBlocks; ++blocks) {
    const ssize_t count = read(output, block.data(), block.size());
    if (count <= 0) return;
    spec.on_output({block.data(), static_cast<size_t>(count)});
  }
}

// A traced child is reaped by its tracer, which then has the wait status.
bool is_still_running(int pid, const Tracer* tracer, int& wait_status) {
  if (tracer != nullptr) return !tracer->has_ended();
  return waitpid(pid, &wait_status, WNOHANG) == 0;
}

// Reads one pending signal from a signalfd. Returns it if the child should get it from us, and otherwise 0.
int read_signal_to_forward(int signals, bool is_child_detached) {
  signalfd_siginfo info{};
  if (read(signals, &info, sizeof info) <= 0 || info.ssi_signo == SIGCHLD) return 0;
  // The terminal's own signals reach a child in our process group without help.
  if (info.ssi_code == SI_KERNEL && !is_child_detached) return 0;
  return static_cast<int>(info.ssi_signo);
}

// Returns the last signal that was forwarded to the child, or 0.
int wait_for(const ChildSpec& spec, const sigset_t& watched, int output, const Tracer* tracer,
             ChildExit& ending) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kGraceAfterSignal{500};
  auto deadline = Clock::time_point::max();
  if (spec.timeout != 0) deadline = Clock::now() + std::chrono::seconds(spec.timeout);
  const bool is_detached = static_cast<bool>(spec.on_output);
  const int target = is_detached ? -ending.pid : ending.pid;  // a negative one is a process group
  const int poll_milliseconds = is_detached ? 100 : 1000;
  const base::Descriptor signals(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
  int status = 0;
  int forwarded = 0;
  while (is_still_running(ending.pid, tracer, status)) {
    if (Clock::now() > deadline) {
      ending.timed_out = true;
      kill(target, SIGKILL);
      kill(ending.pid, SIGKILL);  // it may have left its group
    }
    std::array<pollfd, 2> sources = {pollfd{signals.get(), POLLIN}, {output, POLLIN}};
    poll(sources.data(), sources.size(), poll_milliseconds);
    forward_output(spec, output);
    if (const int signal = read_signal_to_forward(signals.get(), is_detached); signal != 0) {
      forwarded = signal;
      kill(target, signal);
      if (is_detached) deadline = std::min(deadline, Clock::now() + kGraceAfterSignal);
    }
    if (spec.while_waiting) spec.while_waiting();
  }
  if (tracer != nullptr) {
    status = tracer->wait_status();
    ending.failures = tracer->failures();
  }
  ending.take_wait_status(status);
  return forwarded;
}

// Kills whatever a detached child has left running, and forwards the rest of its output.
void clean_up_after(const ChildSpec& spec, int output, ChildExit& ending) {
  ending.left_running = end_descendants([&] { forward_output(spec, output); });
  kill(-ending.pid, SIGKILL);
  forward_output(spec, output);
}

void add_dumped_crashes(const ChildSpec& spec, ChildExit& ending) {
  for (CrashDump& dump : read_crash_dumps(spec.dump_directory))
    ending.failures.push_back({dump.pid, dump.parent, dump.stack.program(), spec.environment, 0, dump.signal,
                               std::move(dump.stack)});
}

}  // namespace

void ChildExit::take_wait_status(int wait_status) {
  status = exit_status_of(wait_status);
  signal = fatal_signal_of(wait_status);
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
  _exit(error == ENOENT ? 127 : 126);  // as a shell does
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
  // Its writing end stays open here too, so poll() never reports an end of file.
  auto [output, to_output] = make_pipe();
  fcntl(output.get(), F_SETFL, O_NONBLOCK);
  sigprocmask(SIG_BLOCK, &watched, &previous);
  ChildExit ending;
  ending.pid = fork();
  if (ending.pid == 0) {
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &original, nullptr);
    to_child = base::Descriptor();
    char is_traced = 0;  // waiting for this byte lets a tracer attach first
    if (read(from_parent.get(), &is_traced, 1) == 1)
      set_up_and_execute(spec, is_traced != 0, to_output.get());
    exit_unstarted(to_parent.get());
  }
  if (ending.pid < 0) throw BadInput("cannot start a process: " + base::error_text(errno));
  to_parent = base::Descriptor();
  std::optional<Tracer> tracer;
  ending.was_traced = spec.traced && tracer.emplace(ending.pid).is_attached();
  base::write_quietly(to_child.get(), std::string(1, static_cast<char>(ending.was_traced)));
  if (read(from_child.get(), &ending.exec_error, sizeof ending.exec_error) < 0) ending.exec_error = 0;
  const Tracer* attached_tracer = ending.was_traced ? &*tracer : nullptr;
  const int forwarded = wait_for(spec, watched, output.get(), attached_tracer, ending);
  tracer.reset();
  if (spec.on_output) clean_up_after(spec, output.get(), ending);
  if (forwarded != 0 && spec.on_output) {
    // Under supervision the signal stays blocked until all is cleaned up. Otherwise it ends us here.
    raise(forwarded);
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
  if (lines.empty()) return "it exited with status " + std::to_string(ending.status);
  return lines.back();
}

Captured capture(ChildSpec spec) {
  Captured captured;
  spec.on_output = [&](std::string_view text) { captured.output += text; };
  captured.ending = run_child(spec);
  return captured;
}

}  // namespace torchguard::tool
