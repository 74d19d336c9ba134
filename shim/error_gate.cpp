#include "shim/error_gate.hpp"

#include <atomic>
#include <cstring>
#include <new>
#include <utility>

#include "base/sys.hpp"
#include "shim/runtime/loader_lock.hpp"

namespace torchguard::shim {
namespace {

// At the start of pages of its own, followed by the text.
struct PostponedError {
  PostponedError* next;
  trace::EventId load;
  size_t size;
};

constinit std::atomic<int> g_loader_calls = 0;
constinit std::atomic<size_t> g_deferred_loads = 0;
constinit std::atomic<int> g_error_readers = 0;
constinit std::atomic<PostponedError*> g_postponed = nullptr;

}  // namespace

void begin_loader_call() {
  // The wait is bounded, because this thread may hold the lock through a call that no hook saw.
  constexpr int kMostMilliseconds = 1000;
  ++g_loader_calls;
  for (int waited = 0; g_error_readers > 0 && !thread_state().has_lock && waited < kMostMilliseconds;
       ++waited) {
    const timespec millisecond{0, 1'000'000};
    syscall(SYS_nanosleep, &millisecond, nullptr);
  }
}

void end_loader_call() { --g_loader_calls; }
void set_deferred_loads(size_t count) { g_deferred_loads = count; }

bool enter_error_gate() {
  ++g_error_readers;
  if (thread_state().has_lock || (g_loader_calls <= 0 && g_deferred_loads <= 1)) return true;
  leave_error_gate();
  return false;
}

void leave_error_gate() { --g_error_readers; }
void reset_error_gate() { g_error_readers = g_loader_calls = 0; }

void postpone_error(trace::EventId load, const char* error) {
  const size_t size = sizeof(PostponedError) + std::strlen(error) + 1;
  void* pages = base::sys::map(size);
  if (pages == nullptr) return;
  auto* entry = new (pages) PostponedError{g_postponed, load, size};
  std::memcpy(static_cast<char*>(pages) + sizeof *entry, error, size - sizeof *entry);
  while (!g_postponed.compare_exchange_weak(entry->next, entry)) continue;
}

void take_postponed_errors(const std::function<void(trace::EventId, const char*)>& visit) {
  for (const PostponedError* next = g_postponed.exchange(nullptr); next != nullptr;) {
    const PostponedError* entry = std::exchange(next, next->next);
    visit(entry->load, reinterpret_cast<const char*>(entry + 1));
    base::sys::unmap(entry, entry->size);
  }
}

}  // namespace torchguard::shim
