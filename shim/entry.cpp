#include "shim/entry.hpp"

#include <atomic>

#include "base/sys.hpp"
#include "shim/enforce/start_check.hpp"
#include "shim/guard.hpp"
#include "shim/runtime/heap.hpp"
#include "shim/runtime/spare_stack.hpp"
#include "shim/runtime/startup.hpp"

namespace torchguard::shim {
namespace {

struct Job {
  void (*function)(const void*, Guard&);
  const void* context;
  Entry entry;
  mutable bool done = false;
};

struct Owned {
  int pid = 0;
  Guard* guard = nullptr;  // never destroyed: hooks still run after static destructors
};

constinit Owned g_current;
constinit Owned g_set_aside;  // that of a parent whose memory we may share
constinit int g_forked_pid = 0;
constinit std::atomic<bool> g_started = false;
constinit std::atomic<bool> g_busy = false;
constinit std::atomic<bool> g_given_up = false;

void give_up(const char* cause) {
  g_given_up = true;
  if (!is_standard_error_usable()) return;
  for (const char* part : {"torchguard: stopped logging and enforcing in this process: ", cause, "\n"}) {
    base::write_quietly(STDERR_FILENO, part);
  }
}

// A log alone does not count as a start, so the hooks and the exit stay as idle as in any process that has
// not called dlopen. The launcher records how it ends.
Guard* guard_at_start() {
  const StartNeed need = g_started ? StartNeed::none : need_at_start();
  if (need == StartNeed::none) return nullptr;
  g_started = need == StartNeed::judgement;
  g_current = {base::sys::getpid(), new Guard()};
  return g_current.guard;
}

Guard* guard_of_this_process(Entry entry) {
  if (entry == Entry::start) return guard_at_start();
  // Any child has a new thread id, so a known one shows that this is still the same process.
  ThreadState& thread = thread_state();
  const int id = base::sys::gettid();
  if (id == thread.id && g_current.guard != nullptr && g_set_aside.pid == 0) return g_current.guard;
  const int pid = base::sys::getpid();
  if (g_current.guard != nullptr && pid != g_current.pid) {
    if (pid == g_forked_pid) {
      g_current.pid = pid;
      g_set_aside = {};
      g_current.guard->continue_in_child();
    } else if (pid == g_set_aside.pid) {
      std::swap(g_current, g_set_aside);
    } else if (entry == Entry::load) {  // vfork, or a fork that ran no handlers
      g_set_aside = std::exchange(g_current, {});
    } else {
      return nullptr;
    }
  }
  thread.id = id;
  g_started = true;
  if (g_current.guard == nullptr) g_current = {pid, new Guard()};
  return g_current.guard;
}

void perform(const void* argument) {
  const Job& job = *static_cast<const Job*>(argument);
  if (g_busy.exchange(true)) {  // another thread was in the guard when this process was forked
    abandon_heap();
    g_current = g_set_aside = {};
  }
  try {
    if (Guard* guard = guard_of_this_process(job.entry)) {
      job.function(job.context, *guard);
      job.done = true;
    }
  } catch (const std::bad_alloc&) {
    give_up("out of memory");
  } catch (const std::exception& error) {
    give_up(error.what());
  }
  g_busy = false;
}

}  // namespace

bool is_guarding() { return !thread_state().in_guard && !g_given_up && startup().enabled; }
bool has_started() { return g_started; }

bool has_started_here() {
  if (!g_started) return false;  // a sandbox may allow no system call of ours
  const int pid = base::sys::getpid();
  return pid == g_current.pid || pid == g_set_aside.pid;
}

void note_fork() {
  if (g_started) g_forked_pid = base::sys::getpid();
}

bool run_in_guard(void (*function)(const void*, Guard&), const void* context, Entry entry) {
  if (g_given_up) return false;
  const Job job{function, context, entry};
  thread_state().in_guard = true;
  on_spare_stack(perform, &job);
  thread_state().in_guard = false;
  return job.done;
}

}  // namespace torchguard::shim
