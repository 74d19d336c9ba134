// What the machine code at a frame says about a crash.
#pragma once

#include "tool/process/process.hpp"

namespace torchguard::tool {

// The innermost frame is at what compilers emit for __builtin_trap and unreachable code.
bool is_deliberate_trap(Process& process, const StackFrame& innermost);

// The caller named its callee, so the loader chose where the call went. A virtual call or a callback goes
// through a pointer instead.
bool calls_by_name(Process& process, const StackFrame& caller);

}  // namespace torchguard::tool
