// Compiled without exception tables, for the reason given in hooks.cpp.
#include "shim/runtime/loader_lock.hpp"

#include <utility>

#include "shim/runtime/link_map.hpp"

namespace torchguard::shim {
namespace {

struct LockedWork {
  void (*function)(const void*);
  const void* context;
};

__attribute__((tls_model("initial-exec"))) constinit thread_local ThreadState t_state{};

void do_nothing() {}

}  // namespace

extern "C" {
__attribute__((used)) static auto torchguard_resolve_locked() -> void (*)() {
  if (const auto* work = static_cast<const LockedWork*>(std::exchange(t_state.work, nullptr))) {
    const bool had_lock = std::exchange(t_state.has_lock, true);
    work->function(work->context);
    t_state.has_lock = had_lock;
  }
  return do_nothing;
}

__attribute__((visibility("default"), ifunc("torchguard_resolve_locked"))) void torchguard_locked();
}

ThreadState& thread_state() { return t_state; }

void hold_loader_lock(void (*function)(const void*), const void* context) {
  const LockedWork work{function, context};
  // dlsym may call a malloc wrapper that calls dlsym, so new work can arrive while some is pending.
  const void* outer = std::exchange(t_state.work, &work);
  glibc_functions().dlsym(RTLD_DEFAULT, "torchguard_locked");
  t_state.work = outer;
}

}  // namespace torchguard::shim
