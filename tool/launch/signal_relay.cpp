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

// Has the signal take its default action on this process, although it is blocked.
void raise_with_default_action(int signal) {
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
    while (true) {
      relay_signals();
      int status = 0;
      const int changed = waitpid(program_, &status, WNOHANG | WUNTRACED | WCONTINUED);
      if (changed < 0) return status;
      if (changed > 0) {
        if (WIFEXITED(status) || WIFSIGNALED(status)) return status;
        stopped_by_ = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
      }
      stop_with_program();
      wait_for_events();
    }
  }

 private:
  void wait_for_events() {
    // There is always a timeout, since nothing tells us when the program changes its process group.
    std::chrono::milliseconds timeout{1000};
    if (witness_.has_reports()) timeout = SignalWitness::kMatchWindow / 4;
    std::array<pollfd, 2> sources = {pollfd{signals_.get(), POLLIN}, {witness_.descriptor(), POLLIN}};
    poll(sources.data(), sources.size(), static_cast<int>(timeout.count()));
  }

  void relay_signals() {
    // A witness that was in another group than the program has seen signals that the program did not get.
    const bool witness_was_in_other_group = witness_.follow_program();
    witness_.take_reports();
    while (true) {
      const auto now = std::chrono::steady_clock::now();
      signalfd_siginfo info{};
      if (read(signals_.get(), &info, sizeof info) <= 0) {
        witness_.forget_older(now);
        return;
      }
      const int signal = static_cast<int>(info.ssi_signo);
      if (is_terminal_stop(signal)) asked_to_stop_ = true;
      if (signal == SIGCONT) asked_to_stop_ = false;
      if (signal == SIGCHLD) continue;
      if (witness_was_in_other_group || !witness_.has_seen(info)) kill(program_, signal);
    }
  }

  // A shell must see its job stop, so under job control we stop when the program does. Otherwise we keep
  // running: a CPU limiter that stops only the program also continues only the program, and we would stay
  // stopped.
  void stop_with_program() {
    if (stopped_by_ == 0) return;
    const bool is_job_control = asked_to_stop_ || (is_terminal_stop(stopped_by_) && has_the_terminal());
    if (!is_job_control) return;
    sigset_t pending;
    sigpending(&pending);
    const int signal = is_terminal_stop(stopped_by_) ? stopped_by_ : SIGTSTP;
    stopped_by_ = 0;
    asked_to_stop_ = false;
    if (sigismember(&pending, SIGCONT) == 0) raise_with_default_action(signal);
  }

  int program_;
  SignalWitness witness_;
  base::Descriptor signals_;
  bool asked_to_stop_ = false;  // we got a stop signal ourselves
  int stopped_by_ = 0;          // the signal that has stopped the program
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
    // The child waits until the witness runs, which must see every signal that the program can handle.
    char go = 0;
    if (getppid() == parent && read(from_parent.get(), &go, 1) == 1) execute(spec);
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
  raise_with_default_action(ending.signal);
  return 128 + ending.signal;  // reached as PID 1 of a container, which ignores default actions
}

}  // namespace torchguard::tool
