// Signal handlers for a crash during a load. They are in place only while a load runs, and only for
// signals that the host leaves at their default. The process still dies by the same signal.
#pragma once

#include <array>
#include <csignal>

namespace torchguard::shim {

inline constexpr std::array kFatalSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};

// From a handler: does what SIG_DFL would have done, once the handler returns.
void die_of(int signal);

// Both are called under the loader's lock, in pairs.
void watch_for_crashes();
void stop_watching_for_crashes();

}  // namespace torchguard::shim
