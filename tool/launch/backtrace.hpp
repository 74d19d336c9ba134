// Unwinds another process's stack from a copy of its registers and stack memory (libunwind), and names
// the frames (libdw). No ptrace is needed.
#pragma once

#include "base/text.hpp"
#include "trace/request.hpp"

namespace torchguard::tool {

struct StackCopy {
  struct MappedModule {
    uint64_t bias = 0;  // what the loader added to the addresses in the file
    std::string path;
  };

  trace::Registers registers{};
  std::vector<MappedModule> modules;
  std::string memory;  // from the stack pointer upwards
};

struct StackFrame {
  std::string module;
  std::string function;  // demangled; empty if it has no symbol
  uint64_t offset = 0;   // in the module
  std::string source;    // "file.cpp:12" where there is debug data

  bool in_guard() const;
  std::string text() const;
};

// Innermost first.
std::vector<StackFrame> unwind(const StackCopy& stack);

}  // namespace torchguard::tool
