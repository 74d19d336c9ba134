// Child processes.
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
  // Gets what it writes to stdout and stderr; with this, it is detached from the terminal, and nothing of it
  // outlives it.
  std::function<void(std::string_view)> on_output{};
  int timeout = 0;  // seconds; 0 for none
  std::function<void()> while_waiting{};
  bool traced = false;
  std::string dump_directory{};         // for crashes to be written to, if it is not traced or that is denied
  std::function<void()> before_exec{};  // runs in the child
};

struct ChildExit {
  int pid = 0;
  int status = 0;
  int signal = 0;
  int exec_error = 0;
  bool timed_out = false;
  bool was_traced = false;
  std::vector<FailedProcess> failures;  // in its whole tree, as far as they were seen

  size_t left_running = 0;  // its descendants that had to be killed

  void take_wait_status(int wait_status);
  bool succeeded() const { return status == 0 && signal == 0 && !timed_out; }
};

// Signals that are sent to us meanwhile are passed on to the child.
ChildExit run_child(const ChildSpec& spec);

// The steps of starting one. The pipe's ends are for reading and for writing.
std::pair<base::Descriptor, base::Descriptor> make_pipe();
// In the child. It returns only on failure, and exit_unstarted() then sends errno to the parent.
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
