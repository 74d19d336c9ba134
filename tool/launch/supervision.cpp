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
  const std::string parent_line = "\nPPid:\t" + std::to_string(getpid()) + "\n";
  for (const std::string& name : base::list_directory("/proc")) {
    const auto pid = base::parse_integer(name);
    if (!pid) continue;
    const std::string status = base::read_file("/proc/" + name + "/status").value_or("");
    if (base::contains(status, parent_line)) children.push_back(static_cast<int>(*pid));
  }
  return children;
}

// Reaps the children that have ended. Returns whether any is still running.
bool reap_children() {
  while (true) {
    const int ended = waitpid(-1, nullptr, WNOHANG | __WALL);
    if (ended <= 0) return ended == 0;
  }
}

// The whole life of the first process: it forwards signals to the worker, and ends as the worker does.
[[noreturn]] void wait_for_worker(int worker, const sigset_t& blocked) {
  int status = 0;
  while (waitpid(worker, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&blocked, nullptr);
    if (signal > 0 && signal != SIGCHLD) kill(worker, signal);
  }
  if (WIFSIGNALED(status)) {
    sigprocmask(SIG_UNBLOCK, &blocked, nullptr);
    raise(WTERMSIG(status));
  }
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

}  // namespace

// A signal that is ignored, as under nohup, is left out, so that it stays ignored.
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
  original_signal_mask();  // the first call stores the mask, which is about to change
  sigset_t blocked = stopping_signals();
  sigaddset(&blocked, SIGTERM);
  sigaddset(&blocked, SIGCHLD);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  std::fflush(stdout);
  const int parent = getpid();
  const int worker = fork();
  if (worker < 0) throw BadInput("cannot start a process: " + base::error_text(errno));
  if (worker > 0) wait_for_worker(worker, blocked);
  std::signal(SIGCHLD, on_child);
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent) raise(SIGTERM);  // it died before the line above
  g_is_supervised = true;
}

void end_supervision() { sigprocmask(SIG_SETMASK, &original_signal_mask(), nullptr); }

void check_for_interruption() {
  if (is_interrupted()) throw BadInput("interrupted");
}

size_t end_descendants(const std::function<void()>& while_waiting) {
  if (!g_is_supervised) return 0;
  constexpr auto kGrace = 500ms;
  // A process that is stuck in a driver, or belongs to another user, may never end.
  constexpr auto kLongestWait = 10s;
  std::set<int> killed;
  const auto start = Clock::now();
  while (reap_children() && Clock::now() < start + kLongestWait) {
    while_waiting();
    if (Clock::now() >= start + kGrace) {
      for (const int child : own_children()) {
        if (kill(child, SIGKILL) == 0) killed.insert(child);
      }
    }
    std::this_thread::sleep_for(5ms);
  }
  return killed.size();
}

// Shared with the copying thread, which may outlive the SpooledErrors.
struct SpooledErrors::Spool {
  base::Descriptor file;
  base::Descriptor real_stderr{fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3)};
  std::atomic<bool> is_closed = false;
  std::atomic<bool> is_drained = false;

  void copy_until_closed() {
    std::array<char, 1 << 16> block{};
    off_t copied = 0;
    while (!is_drained) {
      const bool was_closed = is_closed;  // read first, so that no write before the close is missed
      const ssize_t count = pread(file.get(), block.data(), block.size(), copied);
      if (count > 0) {
        base::write_quietly(real_stderr.get(), {block.data(), static_cast<size_t>(count)});
        copied += count;
      } else if (was_closed) {
        is_drained = true;
      } else {
        std::this_thread::sleep_for(5ms);
      }
    }
  }
};

SpooledErrors::SpooledErrors() : spool_(std::make_shared<Spool>()) {
  // The scratch directory is removed at once, which leaves an open file without a name.
  spool_->file =
      base::Descriptor(open((Scratch() / "errors").c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  dup2(spool_->file.get(), STDERR_FILENO);
  std::thread([spool = spool_] { spool->copy_until_closed(); }).detach();
}

SpooledErrors::~SpooledErrors() {
  constexpr auto kStep = 2ms;
  spool_->is_closed = true;
  // The reader may take as long as it likes, until a signal asks the tool to stop.
  auto time_left = 300ms;
  while (!spool_->is_drained && time_left > 0ms) {
    std::this_thread::sleep_for(kStep);
    if (is_interrupted()) time_left -= kStep;
  }
  // If the reader has stalled, standard error stays the file: a later message would block for ever.
  if (spool_->is_drained) dup2(spool_->real_stderr.get(), STDERR_FILENO);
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
