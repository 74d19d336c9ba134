// Child processes.
#pragma once

#include <functional>

#include "tool/launch/basics.hpp"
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
  std::string dump_directory{};  // for crashes to be written to, if it is not traced or that is denied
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

  bool succeeded() const { return status == 0 && signal == 0 && !timed_out; }
};

// Signals that are sent to us meanwhile are passed on to the child.
ChildExit run_child(const ChildSpec& spec);

// Ends this process the way the child ended.
int end_like(const ChildExit& ending);

// A short-lived child and what it printed.
struct Captured {
  ChildExit ending;
  std::string output;  // standard output and error

  // Why it failed, in one line.
  std::string cause() const;
};

Captured capture(ChildSpec spec);

}  // namespace torchguard::tool
