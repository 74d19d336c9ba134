#include "shim/runtime/loader_lock.hpp"

#include <atomic>

#include "base/sys.hpp"
#include "shim/guard.hpp"
#include "shim/runtime/heap.hpp"
#include "shim/runtime/link_map.hpp"
#include "shim/runtime/spare_stack.hpp"
#include "shim/runtime/startup.hpp"

namespace torchguard::shim {
namespace {

struct Job {
  void (*function)(const void*, Guard&);
  const void* context;
  mutable bool done = false;
};

__attribute__((tls_model("initial-exec"))) constinit thread_local ThreadState t_state{};

// Never destroyed: hooks still run after static destructors.
constinit std::atomic<Guard*> g_guard = nullptr;
constinit std::atomic<int> g_owner = 0;
constinit std::atomic<bool> g_busy = false;
constinit std::atomic<bool> g_given_up = false;

void give_up(const char* cause) {
  g_given_up = true;
  for (const char* part : {"torchguard: stopped logging and enforcing in this process: ", cause, "\n"}) {
    base::write_quietly(STDERR_FILENO, part);
  }
}

void perform(const void* argument) {
  const Job& job = *static_cast<const Job*>(argument);
  if (g_given_up) return;
  if (g_busy.exchange(true)) {  // another thread was under the loader's lock when this process was forked
    abandon_heap();
    g_guard = nullptr;
  }
  t_state.inside = true;
  try {
    const int pid = base::sys::getpid();
    const bool forked = g_owner.exchange(pid) != pid;
    if (g_guard == nullptr) {
      g_guard = new Guard();
    } else if (forked) {
      g_guard.load()->continue_in_child();
    }
    job.function(job.context, *g_guard);
    job.done = true;
  } catch (const std::bad_alloc&) {
    give_up("out of memory");
  } catch (const std::exception& error) {
    give_up(error.what());
  }
  t_state.inside = false;
  g_busy = false;
}

void do_nothing() {}

}  // namespace

extern "C" {
__attribute__((used)) static auto torchguard_resolve_locked() -> void (*)() {
  if (const void* job = std::exchange(t_state.work, nullptr)) {
    t_state.roomy = t_state.roomy || has_roomy_stack();
    t_state.roomy ? perform(job) : on_spare_stack(perform, job);
  }
  return do_nothing;
}
__attribute__((visibility("default"), ifunc("torchguard_resolve_locked"))) void torchguard_locked();
}

ThreadState& thread_state() { return t_state; }

bool is_guarding() { return !t_state.inside && !g_given_up && startup().enabled; }

bool has_started() { return g_owner != 0; }

bool has_started_here() { return g_owner == base::sys::getpid(); }

bool run_locked(void (*function)(const void*, Guard&), const void* context, Lock lock) {
  const Job job{function, context};
  if (lock == Lock::already_held) {
    if (!g_busy) on_spare_stack(perform, &job);
    return job.done;
  }
  // dlsym may call a malloc wrapper that calls dlsym, so new work can arrive while some is pending.
  const void* outer = std::exchange(t_state.work, &job);
  glibc_functions().dlsym(RTLD_DEFAULT, "torchguard_locked");
  t_state.work = outer;
  return job.done;
}

}  // namespace torchguard::shim
