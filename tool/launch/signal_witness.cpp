#include "tool/launch/signal_witness.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace torchguard::tool {
namespace {

// `pkill` must reach the witness only if it reaches the program. So the witness has the program's command
// line, and nothing of ours: neither our name nor, for those who are not root, our executable.
void take_command_line(const Strings& command) {
  constexpr const char* kName = "signal-witness";
  prctl(PR_SET_NAME, kName);
  const size_t room = base::read_file("/proc/self/cmdline").value_or("").size();
  std::string line = base::join(Strings{kName} + command, base::kNul);
  line.resize(room);
  if (room > 0) line.copy(program_invocation_name, room - 1);
  prctl(PR_SET_DUMPABLE, 0);
}

}  // namespace

SignalWitness::SignalWitness(int program, const Strings& command) : program_(program) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = base::Descriptor(ends[0]);
  const base::Descriptor its_end(ends[1]);
  pid_ = fork();
  if (pid_ != 0) return;
  socket_ = base::Descriptor();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  take_command_line(command);
  watch(its_end.get());
}

SignalWitness::~SignalWitness() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void SignalWitness::watch(int socket) {
  sigset_t all;
  sigfillset(&all);
  const int signals = signalfd(-1, &all, SFD_NONBLOCK);
  const auto report = [&](const SeenSignal& seen) { send(socket, &seen, sizeof seen, MSG_NOSIGNAL); };
  while (signals >= 0) {
    std::array<pollfd, 2> sources = {pollfd{signals, POLLIN}, {socket, POLLIN}};
    poll(sources.data(), sources.size(), -1);
    signalfd_siginfo info{};
    while (read(signals, &info, sizeof info) > 0) report({info.ssi_signo, info.ssi_pid});
    if (sources[1].revents == 0) continue;
    char ping = 0;
    if (read(socket, &ping, 1) <= 0) break;
    report({});
  }
  _exit(0);
}

void SignalWitness::take_reports() {
  while (socket_) {
    SeenSignal seen;
    const ssize_t size = recv(socket_.get(), &seen, sizeof seen, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) return;
    if (size > 0) {
      reports_.push_back({seen, std::chrono::steady_clock::now()});
    } else {
      socket_ = base::Descriptor();  // the witness is gone
    }
  }
}

void SignalWitness::forget_older(std::chrono::steady_clock::time_point idle_at) {
  std::erase_if(reports_, [&](const ReceivedReport& report) { return report.time + kMatchWindow < idle_at; });
}

bool SignalWitness::wait_for_report(const SeenSignal& wanted, std::chrono::milliseconds timeout) {
  const auto is_wanted = [&](const ReceivedReport& report) {
    return report.seen.signal == wanted.signal && report.seen.sender == wanted.sender;
  };
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (true) {
    take_reports();
    if (std::ranges::any_of(reports_, is_wanted)) return true;
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (!socket_ || left.count() <= 0) return false;
    pollfd source{socket_.get(), POLLIN};
    poll(&source, 1, static_cast<int>(left.count()));
  }
}

bool SignalWitness::has_seen(const signalfd_siginfo& signal) {
  constexpr std::chrono::seconds kPingTimeout{2};
  constexpr SeenSignal kPingAnswer{};
  const SeenSignal wanted{signal.ssi_signo, signal.ssi_pid};
  if (wait_for_report(wanted, kMatchWindow)) return true;
  // On a busy machine the witness may not have had the CPU yet. It may also have been stopped with the group.
  // So ping it, and look once more when it has answered.
  if (wanted.signal == SIGCONT && pid_ > 0) kill(pid_, SIGCONT);
  std::erase_if(reports_, [](const ReceivedReport& report) { return report.seen.signal == 0; });
  send(socket_.get(), "?", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
  wait_for_report(kPingAnswer, kPingTimeout);
  return wait_for_report(wanted, std::chrono::milliseconds::zero());
}

bool SignalWitness::follow_program() const {
  const int group = getpgrp();
  const bool must_move = pid_ > 0 && getpgid(program_) != group && getpgid(pid_) == group;
  return must_move && setpgid(pid_, pid_) == 0;
}

}  // namespace torchguard::tool
