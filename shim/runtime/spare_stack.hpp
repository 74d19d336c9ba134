// The guard needs more stack than a small thread, a signal handler or a coroutine has, and nothing
// tells how large a coroutine's stack is. So it always runs on a stack of its own.
#pragma once

namespace torchguard::shim {

// Runs `function` on that stack, or on this one if none can be had. Asynchronous signals are blocked
// meanwhile, since a garbage collector's handler expects a thread to be on its own stack. Only for use
// under the loader's lock; `function` must not throw.
void on_spare_stack(void (*function)(const void*), const void* argument);

}  // namespace torchguard::shim
