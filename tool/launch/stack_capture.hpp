// The stack of a process at a fatal signal: read through ptrace, or from the dump that the shim wrote.
#pragma once

#include "tool/launch/backtrace.hpp"

namespace torchguard::tool {

struct CapturedStack {
  trace::Registers registers{};
  std::string maps;  // as in /proc
  std::string memory;

  // The file of the first mapping.
  std::string program() const;
  std::vector<StackFrame> unwound() const;
};

// The thread must be stopped, and traced by the calling thread.
CapturedStack capture_stack(int thread);

struct CrashDump {
  int pid = 0;
  int parent = 0;
  int signal = 0;
  CapturedStack stack;
};

// See shim/crash_dump.hpp.
std::vector<CrashDump> read_crash_dumps(const std::string& directory);

}  // namespace torchguard::tool
