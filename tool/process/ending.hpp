// How a process ended, as far as its log tells.
#pragma once

#include "trace/log.hpp"

namespace torchguard::tool {

// Clocks differ between nodes, so the way in which a rank ended must tell whether it failed or was only
// stopped. Launchers, schedulers and users stop a process with SIGTERM or SIGINT, and one that handles those
// exits with 128 plus the signal. A signal leaves no record unless `run` was the parent; nor does _exit.
enum class EndingKind { failed, unknown, stopped, finished };
TORCHGUARD_NAMES(EndingKind, "failed", "unknown", "stopped", "finished")

struct Ending {
  static Ending of(const trace::Log& log);

  std::optional<int> status;
  int signal = 0;
  std::string loading;  // the file name of a load that was under way

  EndingKind outcome() const;
  bool is_early() const { return outcome() == EndingKind::failed || outcome() == EndingKind::stopped; }
  // "exit status 1", or "SIGTERM while loading libx.so".
  std::string text() const;
};

// Whether a load that has no end in the log may only have lost its record.
bool is_cut_in_a_load(const trace::Log& log);

// Always false for a process of another machine, which cannot be looked at.
bool is_still_running(const trace::Log& log);

}  // namespace torchguard::tool
