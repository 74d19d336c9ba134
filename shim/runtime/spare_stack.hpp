// The shim's work needs more stack than the smallest threads and signal stacks have left.
#pragma once

namespace torchguard::shim {

// Whether the calling thread can safely use 64 KB more.
bool has_roomy_stack();

// Runs `function` on a stack of its own, or on this one if none can be had. Signals are blocked
// meanwhile, since a garbage collector's handler expects a thread to be on its own stack. Only for use
// under the loader's lock; `function` must not throw.
void on_spare_stack(void (*function)(const void*), const void* argument);

}  // namespace torchguard::shim
