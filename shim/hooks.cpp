// The interposed functions.
//
// glibc takes RUNPATH, $ORIGIN and the scope of RTLD_NEXT and RTLD_DEFAULT from the return address, so
// a wrapper that calls the real function changes its meaning. The trampolines therefore let a hook
// either return a result or name a function to jump to, with the caller's return address in place.
// After a jump, the outcome is picked up at this thread's next hook. Otherwise the loader's lock is held
// from the prediction until the outcome is logged, so that no other thread's dlclose comes between.
//
// This file is compiled without exception tables. An exception from a constructor unwinds through
// these frames with the host's unwinder, which must not meet the personality routine of our own.
#include <unwind.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "shim/crash_dump.hpp"
#include "shim/early_lookups.hpp"
#include "shim/entry.hpp"
#include "shim/error_gate.hpp"
#include "shim/guard.hpp"
#include "shim/known_calls.hpp"
#include "shim/runtime/heap.hpp"
#include "shim/runtime/startup.hpp"

namespace torchguard::shim {

struct Dispatch {
  void* target;
  void* result;
};

namespace {

template <class Function>
Dispatch jump_to(Function function) {
  return {reinterpret_cast<void*>(function), nullptr};
}

// Reading dlerror erases it, so the shim must put back what it has read. glibc has no call for that, but
// it quotes the name of a failed dlsym. So the text is looked up as a symbol, and our dlerror cuts it out
// again. That way it is per thread, reads once, and is freed by the calls that would have freed the original.
class CarriedError {
 public:
  static constexpr std::string_view kMark = "(error carried by torchguard) ";

  void set(const char* message) {
    if (message != nullptr && text_.append(kMark)) text_.append(message);
  }

  void take_from_glibc() {
    const int saved = std::exchange(errno, 0);
    set(unwrap(next_functions().dlerror()));  // a constructor's failed call may have left one of ours
    errno_ = std::exchange(errno, saved);     // dlerror sets it, from 2.34 on
  }

  const char* message() const { return text_.c_str() == nullptr ? nullptr : text_.c_str() + kMark.size(); }

  void hand_back() const {
    if (text_.c_str() == nullptr) return;
    glibc_functions().dlsym(RTLD_DEFAULT, text_.c_str());
    thread_state().carried_errno = static_cast<int16_t>(errno_);
  }

  static char* unwrap(char* message) {
    char* mark = message == nullptr ? nullptr : std::strstr(message, kMark.data());
    if (mark == nullptr) return message;
    if (thread_state().carried_errno != 0) errno = thread_state().carried_errno;
    return mark + kMark.size();
  }

 private:
  PageText text_;
  int errno_ = 0;
};

// One step of the guard, under the loader's lock. Keeps errno.
template <class Work>
void step(const Work& work, Entry entry = Entry::other) {
  const int saved = errno;
  in_guard(
      [&](Guard& guard) {
        work(guard);
        guard.leave();
      },
      entry);
  errno = saved;
}

// Has the tool explain what the steps so far have asked for. Keeps errno.
void send_request() {
  ToolRequest* request = thread_state().report;
  if (request == nullptr || !is_guarding()) return;
  const int saved = errno;
  const Delivery delivery = deliver(*request);
  with_loader_lock([&] { in_guard([&](Guard& guard) { guard.reporter().close_request(delivery); }); });
  errno = saved;
}

// A hook's work under the lock. It is given the error that a deferred load has left, which the real call
// would erase anyway.
template <class Work>
void run_hook(const Work& work) {
  CarriedError pending;
  if (thread_state().deferred != 0) pending.take_from_glibc();
  with_loader_lock([&] { work(pending.message()); });
  send_request();
}

template <class Work>
void observe(const void* frame, const Work& work) {
  run_hook([&](const char* pending) {
    step([&](Guard& guard) {
      guard.settle(frame, pending);
      work(guard);
    });
  });
}

KnownCalls::Entry* known_call(uint64_t key) {
  return thread_state().deferred == 0 ? g_known_calls.find(key) : nullptr;
}

void count(KnownCalls::Entry& call) { call.times.fetch_add(1, std::memory_order_relaxed); }

// The personality routine of open_in(). It never looks into the unwinder's context, so it suits any unwinder.
extern "C" __attribute__((used)) _Unwind_Reason_Code torchguard_unwinding(int /*version*/,
                                                                          _Unwind_Action actions) {
  if ((actions & _UA_CLEANUP_PHASE) != 0) {
    step([](Guard& guard) { guard.abandon_open(); }, Entry::load);
    end_loader_call();
  }
  return _URC_CONTINUE_UNWIND;
}

// It must have a frame of its own, in one piece, while the loader runs.
__attribute__((noinline)) void* open_in(std::optional<Lmid_t>& space, const char* name, int flags) {
  asm(".cfi_personality 0x1b, torchguard_unwinding");
  void* volatile handle =
      space ? next_functions().dlmopen(*space, name, flags) : next_functions().dlopen(name, flags);
  if (handle != nullptr && space == LM_ID_NEWLM) dlinfo(handle, RTLD_DI_LMID, &*space);
  return handle;
}

void close_early_opens(const EarlyOpen* early_opens, size_t count) {
  while (count-- > 0) {
    if (early_opens[count].handle != nullptr) next_functions().dlclose(early_opens[count].handle);
  }
}

// The handle, if this call is known to return a library that is loaded. RTLD_NOLOAD makes sure of that.
void* reopen(const OpenCall& call) {
  KnownCalls::Entry* known = call.space ? nullptr : known_call(known_key(call));
  void* expected = known != nullptr ? known->handle.load() : nullptr;
  if (expected == nullptr || !g_known_calls.add_open(expected)) return nullptr;
  void* handle = next_functions().dlopen(call.name, call.flags | RTLD_NOLOAD);
  if (handle == expected) {
    count(*known);
    return handle;
  }
  g_known_calls.undo_open(expected);
  if (handle != nullptr) next_functions().dlclose(handle);
  return nullptr;
}

void* follow(const OpenSteps& steps, const OpenCall& call, CarriedError& error) {
  if (steps.route == OpenSteps::Route::refuse) {
    error.set(steps.text);
    return nullptr;
  }
  std::optional<Lmid_t> space = call.space;
  bool going = true;
  for (size_t i = 0; going && i < steps.early_open_count; ++i) {
    EarlyOpen& early = steps.early_opens[i];
    early.handle = open_in(space, early.path, early.flags);
    going = early.handle != nullptr;
  }
  if (void* handle = going ? open_in(space, steps.text, steps.flags) : nullptr) return handle;
  const int result_errno = errno;
  error.take_from_glibc();
  close_early_opens(steps.early_opens, steps.early_open_count);
  errno = result_errno;
  return nullptr;
}

// `flags_argument` is where the trampoline keeps the flags that it will jump with.
Dispatch open_hook(const OpenCall& call, Dispatch forward, uintptr_t& flags_argument) {
  if (!is_guarding()) return forward;
  if (void* handle = has_started() ? reopen(call) : nullptr) return {nullptr, handle};
  Dispatch dispatch = forward;
  int result_errno = errno;
  begin_loader_call();
  {
    CarriedError error;
    run_hook([&](const char* pending) {
      OpenSteps steps;
      step(
          [&](Guard& guard) {
            guard.settle(call.site.frame, pending);
            steps = guard.begin_open(call);
          },
          Entry::load);
      if (steps.load != 0) flags_argument = static_cast<unsigned>(steps.flags);
      if (steps.route == OpenSteps::Route::jump) return;
      send_request();  // the load may never return
      errno = result_errno;
      dispatch = {nullptr, follow(steps, call, error)};
      result_errno = errno;
      step(
          [&](Guard& guard) {
            guard.finish_open(steps.load, dispatch.result, error.message());
            guard.settle(call.site.frame, nullptr);  // loads that its constructors began
          },
          Entry::load);
    });
    error.hand_back();
  }
  end_loader_call();
  errno = result_errno;
  return dispatch;
}

Dispatch lookup_hook(const LookupCall& call, const void* frame, Dispatch forward) {
  if (!has_started()) {
    remember_early_lookup(call);
    return forward;
  }
  if (!is_guarding() || call.symbol == nullptr) return forward;
  std::optional<void*> address;
  if (call.handle != RTLD_DEFAULT && call.handle != RTLD_NEXT) {
    if (thread_state().deferred != 0) observe(frame, [](Guard&) {});
    const Functions& next = next_functions();
    address = call.version != nullptr ? next.dlvsym(call.handle, call.symbol, call.version)
                                      : next.dlsym(call.handle, call.symbol);
  }
  if (KnownCalls::Entry* known = known_call(known_key(call, address))) {
    count(*known);
    return address ? Dispatch{nullptr, *address} : forward;
  }
  const bool may_wait = address.value_or(nullptr) != nullptr && !thread_state().has_lock;
  run_hook([&](const char* pending) {
    if (may_wait && let_wait(call, *address)) return;
    step([&](Guard& guard) {
      if (!address || !guard.knows(call, *address)) guard.settle(frame, pending);
      guard.looked_up(call, address);
    });
  });
  // A failed lookup has no other effect, so repeating it is the most faithful way to restore its error.
  return address.value_or(nullptr) != nullptr ? Dispatch{nullptr, *address} : forward;
}

void on_process_exit(int status, void* /*unused*/) {
  if (has_started_here() && is_guarding())
    observe(__builtin_frame_address(0), [&](Guard& guard) { guard.exiting(status); });
}

void on_fork_in_child() {
  note_fork();
  reset_error_gate();
  let_lookups_wait(false);
  g_known_calls.end_epoch();
}

// pthread_atfork is in libpthread before glibc 2.28; this is what it calls.
extern "C" int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(), void* owner);

// Exit handlers run in reverse order, and the loader registers the libraries' destructors after this one.
__attribute__((constructor)) void on_shim_loaded() {
  if (!startup().enabled) return;
  dump_crashes_if_asked();
  on_exit(on_process_exit, nullptr);
  __register_atfork(nullptr, nullptr, on_fork_in_child, nullptr);
  if (!has_started())
    run_hook([](const char* /*pending*/) {
      step([](Guard& guard) { guard.begin_before_loads(); }, Entry::start);
    });
}

}  // namespace

extern "C" {

Dispatch torchguard_hook_dlopen(const char* name, int flags, void* /*unused*/, const void* caller,
                                const void* frame, uintptr_t* arguments) {
  return open_hook({name, flags, std::nullopt, {caller, frame}}, jump_to(next_functions().dlopen),
                   arguments[1]);
}

Dispatch torchguard_hook_dlmopen(Lmid_t space, const char* name, int flags, const void* caller,
                                 const void* frame, uintptr_t* arguments) {
  return open_hook({name, flags, space, {caller, frame}}, jump_to(next_functions().dlmopen), arguments[2]);
}

Dispatch torchguard_hook_dlsym(void* handle, const char* symbol, void* /*unused*/, const void* caller,
                               const void* frame) {
  return lookup_hook({handle, symbol, nullptr, caller}, frame, jump_to(next_functions().dlsym));
}

Dispatch torchguard_hook_dlvsym(void* handle, const char* symbol, const char* version, const void* caller,
                                const void* frame) {
  return lookup_hook({handle, symbol, version, caller}, frame, jump_to(next_functions().dlvsym));
}

__attribute__((visibility("default"))) int dlclose(void* handle) noexcept {
  if (!has_started() || !is_guarding()) return next_functions().dlclose(handle);
  const void* caller = __builtin_return_address(0);
  const void* frame = __builtin_frame_address(0);
  if (KnownCalls::Entry* known = known_call(known_key(handle, caller));
      known != nullptr && g_known_calls.take_open(handle)) {
    count(*known);
    return next_functions().dlclose(handle);
  }
  int result = 0;
  int result_errno = errno;
  begin_loader_call();
  {
    CarriedError error;
    run_hook([&](const char* pending) {
      Closing closing;
      step([&](Guard& guard) {
        guard.settle(frame, pending);
        closing = guard.begin_close(handle, caller);
      });
      errno = result_errno;
      result = next_functions().dlclose(handle);
      result_errno = errno;
      if (result != 0) error.take_from_glibc();
      if (closing.stubs != nullptr)
        close_early_opens(closing.stubs->early_opens.data(), closing.stubs->early_opens.size());
      step([&](Guard& guard) {
        guard.settle(frame, nullptr);
        guard.finish_close(closing, error.message());
      });
    });
    error.hand_back();
  }
  end_loader_call();
  errno = result_errno;
  return result;
}

__attribute__((visibility("default"))) char* dlerror() noexcept {
  if (!has_started()) return next_functions().dlerror();
  if (thread_state().deferred == 0 || !is_guarding()) return CarriedError::unwrap(next_functions().dlerror());
  if (!enter_error_gate()) {
    char* message = CarriedError::unwrap(next_functions().dlerror());
    if (message != nullptr) postpone_error(std::exchange(thread_state().deferred, 0), message);
    return message;
  }
  const int saved = errno;
  {
    CarriedError error;
    error.take_from_glibc();
    const void* frame = __builtin_frame_address(0);
    with_loader_lock([&] { step([&](Guard& guard) { guard.settle(frame, error.message()); }); });
    send_request();
    error.hand_back();
  }
  leave_error_gate();
  errno = saved;
  return CarriedError::unwrap(next_functions().dlerror());
}

}  // extern "C"
}  // namespace torchguard::shim
