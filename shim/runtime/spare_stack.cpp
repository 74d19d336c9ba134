#include "shim/runtime/spare_stack.hpp"

#include <valgrind/valgrind.h>

#include <csignal>
#include <initializer_list>

#include "base/sys.hpp"

namespace torchguard::shim {

extern "C" void torchguard_call_on_stack(const void* argument, void (*function)(const void*), char* top);

void on_spare_stack(void (*function)(const void*), const void* argument) {
  constexpr size_t kSize = 256 << 10;
  static constinit char* stack = nullptr;
  if (stack == nullptr) {
    stack = static_cast<char*>(base::sys::map(kSize));
    if (stack != nullptr) static_cast<void>(VALGRIND_STACK_REGISTER(stack, stack + kSize));
  }
  uint64_t blocked = ~uint64_t{0};
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS})
    blocked &= ~(uint64_t{1} << (signal - 1));
  uint64_t previous = 0;
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &previous, sizeof blocked);
  stack != nullptr ? torchguard_call_on_stack(argument, function, stack + kSize - 16) : function(argument);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &previous, nullptr, sizeof previous);
}

}  // namespace torchguard::shim
