// Child processes, and scratch directories for them.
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
  std::string output{};  // a file for stdout and stderr; with one, the child is detached from the terminal
  int timeout = 0;       // seconds; 0 for none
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

  bool succeeded() const { return status == 0 && signal == 0; }
};

// Signals that are sent to us meanwhile are passed on to the child.
ChildExit run_child(const ChildSpec& spec);

// Ends this process the way the child ended.
int end_like(const ChildExit& ending);

// A new private directory, or "" if there is nowhere to write.
std::string make_scratch_directory();

}  // namespace torchguard::tool
