#include "tool/launch/supervision.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <set>
#include <thread>

#include "base/files.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::array kStoppingSignals = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM};

bool g_is_supervised = false;

bool is_interrupted() {
  sigset_t pending;
  sigpending(&pending);
  return std::ranges::any_of(kStoppingSignals,
                             [&](int signal) { return sigismember(&pending, signal) == 1; });
}

std::vector<int> own_children() {
  std::vector<int> children;
  for (const std::string& name : base::list_directory("/proc")) {
    const auto pid = base::parse_integer(name);
    const std::string status = pid ? base::read_file("/proc/" + name + "/status").value_or("") : "";
    if (base::contains(status, "\nPPid:\t" + std::to_string(getpid()) + "\n"))
      children.push_back(static_cast<int>(*pid));
  }
  return children;
}

// Whether any is left.
bool reap_children() {
  for (;;) {
    if (const int ended = waitpid(-1, nullptr, WNOHANG | __WALL); ended <= 0) return ended == 0;
  }
}

}  // namespace

// One that is ignored, as under nohup, stays so.
sigset_t stopping_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : kStoppingSignals) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  return signals;
}

const sigset_t& original_signal_mask() {
  static const sigset_t original = [] {
    sigset_t mask;
    sigprocmask(SIG_BLOCK, nullptr, &mask);
    return mask;
  }();
  return original;
}

void continue_supervised() {
  original_signal_mask();
  sigset_t held = stopping_signals();
  sigaddset(&held, SIGTERM);
  sigaddset(&held, SIGCHLD);
  sigprocmask(SIG_BLOCK, &held, nullptr);
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  std::fflush(stdout);
  const int first = getpid();
  const int second = fork();
  if (second < 0) throw BadInput("cannot start a process: " + base::error_text(errno));
  if (second == 0) {
    std::signal(SIGCHLD, on_child);
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != first) raise(SIGTERM);
    g_is_supervised = true;
    return;
  }
  int status = 0;
  while (waitpid(second, &status, WNOHANG) == 0) {
    if (const int signal = sigwaitinfo(&held, nullptr); signal > 0 && signal != SIGCHLD) kill(second, signal);
  }
  if (WIFSIGNALED(status)) {
    sigprocmask(SIG_UNBLOCK, &held, nullptr);
    raise(WTERMSIG(status));
  }
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

void end_supervision() { sigprocmask(SIG_SETMASK, &original_signal_mask(), nullptr); }

void check_for_interruption() {
  if (is_interrupted()) throw BadInput("interrupted");
}

size_t end_descendants(const std::function<void()>& while_waiting) {
  if (!g_is_supervised) return 0;
  std::set<int> killed;
  // One that is stuck in a driver, or belongs to another user, cannot be waited for.
  for (const auto start = Clock::now(); reap_children() && Clock::now() < start + 10s;
       std::this_thread::sleep_for(5ms)) {
    while_waiting();
    if (Clock::now() < start + 500ms) continue;
    for (const int child : own_children()) {
      if (kill(child, SIGKILL) == 0) killed.insert(child);
    }
  }
  return killed.size();
}

struct SpooledErrors::Shared {
  base::Descriptor spool;
  base::Descriptor real{fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3)};
  std::atomic<bool> is_closed = false;
  std::atomic<bool> is_drained = false;

  void copy() {
    std::array<char, 1 << 16> block{};
    for (off_t copied = 0; !is_drained;) {
      const bool was_closed = is_closed;
      const ssize_t count = pread(spool.get(), block.data(), block.size(), copied);
      if (count > 0) base::write_quietly(real.get(), {block.data(), static_cast<size_t>(count)});
      copied += std::max<ssize_t>(count, 0);
      is_drained = count <= 0 && was_closed;
      if (count <= 0 && !was_closed) std::this_thread::sleep_for(5ms);
    }
  }
};

SpooledErrors::SpooledErrors() : shared_(std::make_shared<Shared>()) {
  shared_->spool =
      base::Descriptor(open((Scratch() / "errors").c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  dup2(shared_->spool.get(), STDERR_FILENO);
  std::thread([shared = shared_] { shared->copy(); }).detach();
}

SpooledErrors::~SpooledErrors() {
  shared_->is_closed = true;
  for (auto patience = 300ms; !shared_->is_drained && patience > 0ms;
       patience -= is_interrupted() ? 2ms : 0ms)
    std::this_thread::sleep_for(2ms);
  // A last word to a reader that has stalled would wait for ever.
  if (shared_->is_drained) dup2(shared_->real.get(), STDERR_FILENO);
}

Scratch::Scratch(const std::string& parent) : path_(make_scratch_directory(parent)) {
  if (path_.empty()) throw BadInput("this needs a directory to write to; set TMPDIR");
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string make_scratch_directory(const std::string& parent) {
  for (const std::string& place : Strings{parent, base::value_of(environment(), "TMPDIR"), "/tmp", "/dev/shm",
                                          base::current_directory()}) {
    std::string path = place + "/torchguard-XXXXXX";
    if (place.starts_with('/') && mkdtemp(path.data()) != nullptr) return path;
  }
  return "";
}

}  // namespace torchguard::tool
