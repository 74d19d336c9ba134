// What the machine code at a frame says about a crash.
#pragma once

#include "tool/launch/backtrace.hpp"
#include "tool/process/process.hpp"

namespace torchguard::diagnose {

// The innermost frame is at what compilers emit for __builtin_trap and unreachable code.
bool is_deliberate_trap(Evidence& evidence, const Frame& innermost);

// The caller named its callee, so the loader chose where the call went. A virtual call or a callback goes
// through a pointer instead.
bool calls_by_name(Evidence& evidence, const Frame& caller);

}  // namespace torchguard::diagnose
