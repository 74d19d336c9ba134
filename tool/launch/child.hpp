// Starts a child process, waits for it, and says how it ended.
#pragma once

#include <functional>

#include "base/files.hpp"
#include "tool/common/basics.hpp"
#include "tool/launch/tracer.hpp"

namespace torchguard::tool {

struct ChildSpec {
  std::string program;
  Strings arguments;  // with argv[0]
  base::Environment environment;
  std::string directory{};
  // Receives what the child writes to stdout and stderr. If this is set, the child is detached from the
  // terminal, and its descendants are killed when it ends.
  std::function<void(std::string_view)> on_output{};
  int timeout = 0;  // seconds; 0 for none
  std::function<void()> while_waiting{};
  bool traced = false;
  // Where the shim is to write crash dumps, if the child is not traced or ptrace is denied.
  std::string dump_directory{};
  std::function<void()> before_exec{};  // runs in the child
};

struct ChildExit {
  int pid = 0;
  int status = 0;
  int signal = 0;
  int exec_error = 0;  // errno, if the program could not be started
  bool timed_out = false;
  bool was_traced = false;
  std::vector<FailedProcess> failures;  // of the child and its descendants, as far as they were seen

  size_t left_running = 0;  // its descendants that had to be killed

  void take_wait_status(int wait_status);
  bool succeeded() const { return status == 0 && signal == 0 && !timed_out; }
};

// Signals that are sent to us meanwhile are passed on to the child.
ChildExit run_child(const ChildSpec& spec);

// The rest are the steps of starting a child, which signal_relay.cpp shares.
// Returns the end for reading, and the end for writing.
std::pair<base::Descriptor, base::Descriptor> make_pipe();
// Called in the child. It returns only on failure, and exit_unstarted() then sends errno to the parent.
void execute(const ChildSpec& spec);
[[noreturn]] void exit_unstarted(int to_parent);

// A short-lived child and what it printed.
struct Captured {
  ChildExit ending;
  std::string output;  // standard output and error

  // Why it failed, in one line.
  std::string cause() const;
};

Captured capture(ChildSpec spec);

}  // namespace torchguard::tool
