// What the shim sends to `torchguard report` on standard input. Never stored.
//
//   RequestHeader
//   `events` bytes:   the ids of the events to explain, 8 bytes each
//   `records` bytes:  log lines that are not in the log file
//   `modules` bytes:  for each mapped object, its load bias (8 bytes) and its path with a NUL
//   the rest:         stack memory, from the stack pointer upwards
//
// The shim builds this inside a signal handler, hence no JSON.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace torchguard::trace {

using Registers = std::array<uint64_t, 33>;  // in DWARF order

struct RequestHeader {
  static constexpr uint64_t kMagic = 0x3230'5152'4447'5254;

#if defined(__x86_64__)
  static constexpr size_t kStackPointer = 7;
  static constexpr size_t kProgramCounter = 16;
#else
  static constexpr size_t kStackPointer = 31;
  static constexpr size_t kProgramCounter = 32;
#endif

  uint64_t magic = kMagic;
  uint64_t events = 0;
  uint64_t records = 0;
  uint64_t modules = 0;

  Registers registers{};  // all 0 when there is no stack
  int64_t silent = 0;     // store the findings without printing them
};

// A crash dump is this, the process's maps, a NUL and stack memory. See shim/crash_dump.hpp.
struct DumpHeader {
  Registers registers{};
  int pid = 0;
  int parent = 0;
  int signal = 0;
  int unused = 0;
};

inline constexpr const char* kDumpVariable = "TORCHGUARD_DUMP_DIR";
inline constexpr size_t kDumpedStack = 512 << 10;

}  // namespace torchguard::trace
