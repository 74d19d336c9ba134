#include "shim/crash.hpp"

#include "base/sys.hpp"
#include "shim/entry.hpp"
#include "shim/guard.hpp"

namespace torchguard::shim {
namespace {

constinit int g_watchers = 0;
constinit std::array<struct sigaction, kFatalSignals.size()> g_displaced{};

// A constructor may have saved this as "the previous handler", and call it or put it back at any later
// time, so it must do what SIG_DFL does whether or not a load is running.
void on_fatal_signal(int signal, siginfo_t* /*info*/, void* context) {
  ThreadState& thread = thread_state();
  if (const trace::EventId load = std::exchange(thread.watched, 0); load != 0 && !thread.in_guard) {
    // This thread is inside dlopen, so it holds the loader's lock.
    in_guard([&](Guard& guard) { guard.crashed(load, signal, static_cast<const ucontext_t*>(context)); },
             Entry::load);
  }
  die_of(signal);
}

}  // namespace

void die_of(int signal) {
  struct sigaction action {};
  action.sa_handler = SIG_DFL;
  sigaction(signal, &action, nullptr);
  syscall(SYS_tgkill, base::sys::getpid(), base::sys::gettid(), signal);
}

void watch_for_crashes() {
  if (g_watchers++ > 0) return;
  struct sigaction ours {};
  ours.sa_sigaction = on_fatal_signal;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (size_t i = 0; i < kFatalSignals.size(); ++i) {
    struct sigaction current {};
    if (sigaction(kFatalSignals[i], nullptr, &current) != 0 || current.sa_handler != SIG_DFL) continue;
    sigaction(kFatalSignals[i], &ours, &g_displaced[i]);
    if (g_displaced[i].sa_handler != SIG_DFL)
      sigaction(kFatalSignals[i], &g_displaced[i], nullptr);  // lost a race
  }
}

void stop_watching_for_crashes() {
  if (--g_watchers > 0) return;
  for (size_t i = 0; i < kFatalSignals.size(); ++i) {
    struct sigaction current {};
    if (sigaction(kFatalSignals[i], nullptr, &current) == 0 && current.sa_sigaction == on_fatal_signal) {
      sigaction(kFatalSignals[i], &g_displaced[i], nullptr);
    }
  }
}

}  // namespace torchguard::shim
