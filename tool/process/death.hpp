// How a process ended, and whose code was running then.
#pragma once

#include "tool/launch/backtrace.hpp"
#include "trace/log.hpp"

namespace torchguard::tool {

struct Death {
  int signal = 0;                     // 0 if it exited, or if its log just stops
  std::vector<StackFrame> stack{};    // empty if nobody saw it
  const trace::Load* load = nullptr;  // the one that it ended in
  std::string exception{};            // what ended a Python program, if `doctor` saw that
  int waited = 0;                     // the seconds after which `doctor` killed it, if it did

  bool is_crash() const;
  bool is_at_exit() const;
  // Whether it ended within this function of the runtimes, with nobody else's code in between.
  bool is_directly_in(std::string_view function) const;

  // The stack from the first frame that is not of the C and C++ runtimes, or of the guard.
  std::vector<StackFrame> frames_below_runtime() const;

  // "a in libx.so <- b in liby.so", for the first few libraries of that.
  std::string stack_line() const;
};

std::string signal_name(int signal);
bool is_runtime_frame(const StackFrame& frame);

}  // namespace torchguard::tool
