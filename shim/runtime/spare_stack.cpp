#include "shim/runtime/spare_stack.hpp"

#include <ucontext.h>

#include <csignal>

#include "base/sys.hpp"
#include "shim/runtime/link_map.hpp"

namespace torchguard::shim {
namespace {

constexpr size_t kSpareStackSize = 256 << 10;

struct SpareStack {
  char bytes[kSpareStackSize];
  ucontext_t caller;
  ucontext_t callee;
  void (*function)(const void*);
  const void* argument;
};

constinit SpareStack* g_spare = nullptr;

}  // namespace

bool has_roomy_stack() {
  // A thread's stack ends at a guard page; the main thread's grows when the kernel reads it.
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  for (uintptr_t depth = 4096; depth <= (64 << 10); depth += 4096) {
    if (!is_readable(reinterpret_cast<const void*>(here - depth))) return false;
  }
  return true;
}

void on_spare_stack(void (*function)(const void*), const void* argument) {
  if (g_spare == nullptr) g_spare = static_cast<SpareStack*>(base::sys::map(sizeof(SpareStack)));
  if (g_spare == nullptr || getcontext(&g_spare->callee) != 0) return function(argument);
  g_spare->function = function;
  g_spare->argument = argument;
  g_spare->callee.uc_stack = {g_spare->bytes, 0, kSpareStackSize};
  g_spare->callee.uc_link = &g_spare->caller;
  sigfillset(&g_spare->callee.uc_sigmask);
  makecontext(
      &g_spare->callee, [] { g_spare->function(g_spare->argument); }, 0);
  swapcontext(&g_spare->caller, &g_spare->callee);
}

}  // namespace torchguard::shim
