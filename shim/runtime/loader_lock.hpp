// Mutual exclusion for the shim's work, by borrowing the loader's own lock.
//
// The shim reads the link map and the memory of other objects, which another thread could unmap at
// any time, also through calls that we never see. glibc runs an IFUNC resolver inside dlsym while it
// holds dl_load_lock, so the shim exports one, `torchguard_locked`, and does its work from there.
//
// Each hooked call but dlerror takes that lock anyway, so there is no new lock order. It is recursive,
// so hooks work from constructors, and glibc resets it in a fork child. Like any dlsym, taking it erases
// a pending dlerror.
#pragma once

#include "trace/records.hpp"

namespace torchguard::shim {

struct ToolRequest;

// With libstdc++'s 16 bytes, the shim's TLS is 64 bytes: a multiple of the static TLS area's usual
// alignment, so that the host keeps exactly the surplus that it has without us.
struct ThreadState {
  const void* work;
  ToolRequest* report;      // to deliver once the guard has done its step
  trace::EventId deferred;  // a load whose dlerror has not been read
  trace::EventId watched;   // the load that a crash on this thread belongs to
  uint64_t token;           // tells threads apart, and survives fork
  int id;                   // the kernel's, when it last ran the guard
  int16_t carried_errno;
  bool in_guard;
  bool has_lock;
};
static_assert(sizeof(ThreadState) == 48);

ThreadState& thread_state();

void hold_loader_lock(void (*function)(const void*), const void* context);

template <class Work>
void with_loader_lock(const Work& work) {
  hold_loader_lock([](const void* context) { (*static_cast<const Work*>(context))(); }, &work);
}

}  // namespace torchguard::shim
