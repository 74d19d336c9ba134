#include "tool/launch/signal_relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "tool/launch/signal_witness.hpp"

namespace torchguard::tool {
namespace {

// With its default action, though it is blocked.
void take_signal(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

bool is_terminal_stop(int signal) { return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU; }

bool has_the_terminal() {
  const base::Descriptor terminal(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return terminal && tcgetpgrp(terminal.get()) == getpgrp();
}

class SignalRelay {
 public:
  SignalRelay(int program, const Strings& command, const sigset_t& all)
      : program_(program),
        witness_(program, command),
        signals_(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK)) {}

  // Returns the program's wait status.
  int until_it_ends() {
    for (;; wait_for_news()) {
      relay_signals();
      int status = 0;
      const int changed = waitpid(program_, &status, WNOHANG | WUNTRACED | WCONTINUED);
      if (changed < 0 || (changed > 0 && (WIFEXITED(status) || WIFSIGNALED(status)))) return status;
      if (changed > 0) stopped_by_ = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
      stop_with_program();
    }
  }

 private:
  void wait_for_news() {
    constexpr int kIdleMilliseconds = 1000;  // nothing tells us when the program changes its group
    std::array<pollfd, 2> sources = {pollfd{signals_.get(), POLLIN}, {witness_.descriptor(), POLLIN}};
    poll(sources.data(), sources.size(),
         witness_.has_reports() ? static_cast<int>(SignalWitness::kMoment.count() / 4) : kIdleMilliseconds);
  }

  void relay_signals() {
    const bool was_misplaced = witness_.follow_program();
    witness_.take_reports();
    for (signalfd_siginfo info{};;) {
      const auto now = std::chrono::steady_clock::now();
      if (read(signals_.get(), &info, sizeof info) <= 0) return witness_.forget_older(now);
      const int signal = static_cast<int>(info.ssi_signo);
      if (is_terminal_stop(signal)) asked_to_stop_ = signal;
      if (signal == SIGCONT) asked_to_stop_ = 0;
      if (signal == SIGCHLD) continue;
      if (was_misplaced || !witness_.has_seen(info)) kill(program_, signal);
    }
  }

  // A shell must see its job stop. But whoever stops the program alone, as a throttle does, lets it alone go
  // on, and would leave us stopped.
  void stop_with_program() {
    if (stopped_by_ == 0) return;
    if (asked_to_stop_ == 0 && !(is_terminal_stop(stopped_by_) && has_the_terminal())) return;
    sigset_t pending;
    sigpending(&pending);
    const int signal = std::exchange(stopped_by_, 0);
    asked_to_stop_ = 0;
    if (sigismember(&pending, SIGCONT) == 0) take_signal(is_terminal_stop(signal) ? signal : SIGTSTP);
  }

  int program_;
  SignalWitness witness_;
  base::Descriptor signals_;
  int asked_to_stop_ = 0;
  int stopped_by_ = 0;
};

}  // namespace

ChildExit run_in_our_place(const ChildSpec& spec) {
  sigset_t all;
  sigset_t original;
  sigfillset(&all);
  auto [from_child, to_parent] = make_pipe();
  auto [from_parent, to_child] = make_pipe();
  sigprocmask(SIG_BLOCK, &all, &original);
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  const int parent = getpid();
  ChildExit ending;
  ending.pid = fork();
  if (ending.pid < 0) throw BadInput("cannot start a process: " + base::error_text(errno));
  if (ending.pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &original, nullptr);
    to_child = base::Descriptor();
    // It waits for the witness, which must see every signal that the program can handle.
    if (char go = 0; getppid() == parent && read(from_parent.get(), &go, 1) == 1) execute(spec);
    exit_unstarted(to_parent.get());
  }
  to_parent = base::Descriptor();
  SignalRelay relay(ending.pid, spec.arguments, all);
  base::write_quietly(to_child.get(), "!");
  const int status = relay.until_it_ends();
  if (read(from_child.get(), &ending.exec_error, sizeof ending.exec_error) < 0) ending.exec_error = 0;
  ending.take_wait_status(status);
  return ending;
}

int end_like(const ChildExit& ending) {
  if (ending.signal == 0) return ending.status;
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  take_signal(ending.signal);
  return 128 + ending.signal;  // the first process of a container is immune
}

}  // namespace torchguard::tool
