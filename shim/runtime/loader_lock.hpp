// Mutual exclusion for the shim's work, by borrowing the loader's own lock.
//
// The shim reads the link map and the memory of other objects, which another thread could unmap at
// any time, also through calls that we never see. glibc runs an IFUNC resolver inside dlsym while it
// holds dl_load_lock, so the shim exports one, `torchguard_locked`, and does its work from there.
//
// Each hooked call takes that lock anyway, so there is no new lock order. It is recursive, so hooks
// work from constructors, and glibc resets it in a fork child. Like any dlsym, taking it
// erases a pending dlerror.
#pragma once

#include "trace/records.hpp"

namespace torchguard::shim {

class Guard;
struct ToolRequest;

// With libstdc++'s 16 bytes, the shim's TLS is 64 bytes: a multiple of the static TLS area's usual
// alignment, so that the host keeps exactly the surplus that it has without us.
struct ThreadState {
  const void* work;
  ToolRequest* report;      // to deliver once the lock is released
  trace::EventId deferred;  // a load whose dlerror has not been read
  trace::EventId watched;   // the load that a crash on this thread belongs to
  uint64_t token;           // tells threads apart, and survives fork
  int carried_errno;
  bool inside;
  bool roomy;  // its stack was once found to have room
};
static_assert(sizeof(ThreadState) == 48);

ThreadState& thread_state();

// False when the guard is off or has given up, and for calls made from under the loader's lock.
bool is_guarding();

// True once a dlopen has started the guard.
bool has_started();

// True if it was this process, not a parent before a fork, that last did any work.
bool has_started_here();

enum class Lock { take, already_held };

// False if the work did not run to its end.
bool run_locked(void (*function)(const void*, Guard&), const void* context, Lock lock);

template <class Work>
bool with_loader_lock(const Work& work, Lock lock = Lock::take) {
  return run_locked([](const void* context, Guard& guard) { (*static_cast<const Work*>(context))(guard); },
                    &work, lock);
}

}  // namespace torchguard::shim
