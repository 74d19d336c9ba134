// The interposed functions.
//
// glibc takes RUNPATH, $ORIGIN and the scope of RTLD_NEXT and RTLD_DEFAULT from the return address, so
// a wrapper that calls the real function changes its meaning. The trampolines therefore let a hook
// either return a result or name a function to jump to, with the caller's return address in place.
// After a jump, the outcome is picked up at this thread's next hook.
//
// This file is compiled without exception tables. An exception from a constructor unwinds through
// these frames with the host's unwinder, which must not meet the personality routine of our own.
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "shim/early_lookups.hpp"
#include "shim/guard.hpp"
#include "shim/runtime/heap.hpp"
#include "shim/runtime/loader_lock.hpp"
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

// An error that the shim has read from dlerror, and owes to the host.
//
// It is handed back through glibc, as the name in a failed dlsym. That way it is per thread, reads
// once, and is cleared and freed by exactly the calls that would have cleared the original.
class CarriedError {
 public:
  static constexpr std::string_view kMark = "(error carried by torchguard) ";

  void set(const char* message) {
    if (message != nullptr && text_.append(kMark)) text_.append(message);
  }

  void take_from_glibc() {
    const int saved = std::exchange(errno, 0);
    set(next_functions().dlerror());
    errno_ = std::exchange(errno, saved);  // dlerror sets it, from 2.34 on
  }

  const char* message() const { return text_.c_str() == nullptr ? nullptr : text_.c_str() + kMark.size(); }

  void hand_back() const {
    if (text_.c_str() == nullptr) return;
    glibc_functions().dlsym(RTLD_DEFAULT, text_.c_str());
    thread_state().carried_errno = errno_;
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

// Runs one step of the guard, then any report that it left. Keeps errno.
template <class Work>
void step(const Work& work) {
  const int saved = errno;
  const bool done = with_loader_lock([&](Guard& guard) {
    work(guard);
    guard.leave();
  });
  if (ToolRequest* report = thread_state().report; done && report != nullptr) {
    const Delivery delivery = deliver(*report);
    with_loader_lock([&](Guard& guard) { guard.reporter().close_request(delivery); });
  }
  errno = saved;
}

// The first step of a hook. The real call would erase a pending error anyway, so it can be taken.
template <class Work>
void enter(const void* frame, const Work& work) {
  CarriedError error;
  if (thread_state().deferred != 0) error.take_from_glibc();
  step([&](Guard& guard) {
    guard.settle(frame, error.message());
    work(guard);
  });
}

void* open_in(std::optional<Lmid_t>& space, const char* name, int flags) {
  if (!space) return next_functions().dlopen(name, flags);
  void* handle = next_functions().dlmopen(*space, name, flags);
  if (handle != nullptr && *space == LM_ID_NEWLM) dlinfo(handle, RTLD_DI_LMID, &*space);
  return handle;
}

void close_early_opens(const EarlyOpen* early_opens, size_t count) {
  while (count-- > 0) {
    if (early_opens[count].handle != nullptr) next_functions().dlclose(early_opens[count].handle);
  }
}

Dispatch open_hook(const OpenCall& call, Dispatch forward) {
  OpenSteps steps;
  if (is_guarding()) enter(call.site.frame, [&](Guard& guard) { steps = guard.begin_open(call); });
  if (steps.route == OpenSteps::Route::jump) return forward;

  std::optional<Lmid_t> space = call.space;
  bool going = steps.route == OpenSteps::Route::call;
  for (size_t i = 0; going && i < steps.early_open_count; ++i) {
    EarlyOpen& early = steps.early_opens[i];
    early.handle = open_in(space, early.path, early.flags);
    going = early.handle != nullptr;
  }
  void* handle = going ? open_in(space, steps.text, call.flags) : nullptr;

  const int result_errno = errno;
  {
    CarriedError error;
    if (steps.route == OpenSteps::Route::refuse) error.set(steps.text);
    if (steps.route == OpenSteps::Route::call && handle == nullptr) error.take_from_glibc();
    if (handle == nullptr) close_early_opens(steps.early_opens, steps.early_open_count);
    step([&](Guard& guard) {
      guard.finish_open(steps.load, handle, error.message());
      guard.settle(call.site.frame, nullptr);  // loads that its constructors began
    });
    error.hand_back();
  }
  errno = result_errno;
  return {nullptr, handle};
}

Dispatch lookup_hook(const LookupCall& call, const void* frame, Dispatch forward) {
  if (!has_started()) {
    remember_early_lookup(call);
    return forward;
  }
  if (!is_guarding() || call.symbol == nullptr) return forward;
  if (call.handle == RTLD_DEFAULT || call.handle == RTLD_NEXT) {
    enter(frame, [&](Guard& guard) { guard.looked_up(call, std::nullopt); });
    return forward;
  }
  if (thread_state().deferred != 0) enter(frame, [](Guard&) {});
  const Functions& next = next_functions();
  void* address = call.version != nullptr ? next.dlvsym(call.handle, call.symbol, call.version)
                                          : next.dlsym(call.handle, call.symbol);
  enter(frame, [&](Guard& guard) { guard.looked_up(call, address); });
  // A failed lookup has no other effect, so repeating it is the most faithful way to restore its error.
  return address != nullptr ? Dispatch{nullptr, address} : forward;
}

void on_process_exit(int status, void* /*unused*/) {
  if (has_started_here() && is_guarding())
    enter(__builtin_frame_address(0), [&](Guard& guard) { guard.exiting(status); });
}

// Handlers run in reverse order, and the loader registers the libraries' destructors after this one.
__attribute__((constructor)) void on_shim_loaded() {
  if (startup().enabled) on_exit(on_process_exit, nullptr);
}

}  // namespace

extern "C" {

Dispatch torchguard_hook_dlopen(const char* name, int flags, void* /*unused*/, const void* caller,
                                const void* frame) {
  return open_hook({name, flags, std::nullopt, {caller, frame}}, jump_to(next_functions().dlopen));
}

Dispatch torchguard_hook_dlmopen(Lmid_t space, const char* name, int flags, const void* caller,
                                 const void* frame) {
  return open_hook({name, flags, space, {caller, frame}}, jump_to(next_functions().dlmopen));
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
  Closing closing;
  enter(frame, [&](Guard& guard) { closing = guard.begin_close(handle, caller); });
  const int result = next_functions().dlclose(handle);
  const int result_errno = errno;
  {
    CarriedError error;
    if (result != 0) error.take_from_glibc();
    if (closing.stubs != nullptr)
      close_early_opens(closing.stubs->early_opens.data(), closing.stubs->early_opens.size());
    enter(frame, [&](Guard& guard) { guard.finish_close(closing, error.message()); });
    error.hand_back();
  }
  errno = result_errno;
  return result;
}

__attribute__((visibility("default"))) char* dlerror() noexcept {
  if (!has_started()) return next_functions().dlerror();
  if (thread_state().deferred != 0 && is_guarding()) {
    const int saved = errno;
    CarriedError error;
    error.take_from_glibc();
    const void* frame = __builtin_frame_address(0);
    step([&](Guard& guard) { guard.settle(frame, error.message()); });
    error.hand_back();
    errno = saved;
  }
  return CarriedError::unwrap(next_functions().dlerror());
}

}  // extern "C"
}  // namespace torchguard::shim
