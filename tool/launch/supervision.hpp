// Work that starts processes or changes files must be able to clean up, however the tool is stopped.
//
// So it is done by a second process, the worker, in a session of its own. The first process only forwards
// signals, and if it is killed, the worker gets SIGTERM. In the worker, the signals that would stop it are
// blocked, and become an exception at the next check_for_interruption(). The worker is a subreaper: it adopts
// its orphaned descendants, so that none can escape it by setsid.
#pragma once

#include <sys/signal.h>

#include <functional>
#include <memory>

#include "base/paths.hpp"
#include "base/text.hpp"

namespace torchguard::tool {

// Forks. Only the worker returns from this, and the first process ends as the worker does.
void continue_supervised();

// The work is done and nothing is left to clean up, so signals act at once again.
void end_supervision();

// Throws BadInput if a signal has asked the tool to stop.
void check_for_interruption();

// Kills what is left of our descendants, once they have had a moment to end by themselves. Returns their
// number.
size_t end_descendants(const std::function<void()>& while_waiting);

// SIGINT, SIGTERM and the like.
sigset_t stopping_signals();
// The mask that the tool was started with, for its children.
const sigset_t& original_signal_mask();

// While it lives, standard error is a file that a thread copies out. So a slow reader delays nothing, and
// loses nothing unless the tool is stopped.
class SpooledErrors {
 public:
  SpooledErrors();
  SpooledErrors(const SpooledErrors&) = delete;
  SpooledErrors& operator=(const SpooledErrors&) = delete;
  ~SpooledErrors();

 private:
  struct Spool;
  std::shared_ptr<Spool> spool_;
};

// A new private directory, which is removed with all that is in it.
class Scratch {
 public:
  // Throws BadInput if there is nowhere to write.
  explicit Scratch(const std::string& parent = "");
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string operator/(const std::string& name) const { return base::join_path(path_, name); }

 private:
  std::string path_;
};

// Makes a private directory that is not removed, in `parent` if it can. Returns "" if there is nowhere to
// write.
std::string make_scratch_directory(const std::string& parent = "");

}  // namespace torchguard::tool
