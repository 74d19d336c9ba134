// The constructors of a program's libraries run before a preload's, and may start children. `-z initfirst`
// would not do, since the loader honours only one such object and libpthread was one until glibc 2.34. So the
// work is done in an IFUNC resolver, which runs when the shim is relocated. It must call nothing of libc.
//
// Only pointers change. The list keeps its length, since runtimes find the auxiliary vector behind it.
#include "shim/runtime/preloads.hpp"

#include <unistd.h>

#include <utility>

#include "trace/handover.hpp"

namespace torchguard::shim {

// glibc's record of where the first stack began: at argc, which argv and the environment follow.
extern "C" void* __libc_stack_end;

namespace {

constinit std::array<const char*, 2> g_taken{};
constinit std::array<std::array<char, 32>, 2> g_emptied{};

// The value, if the entry is of this variable; otherwise null.
char* value_in(char* entry, const char* name) {
  const volatile char* wanted = name;  // or the compiler makes this a call to libc
  for (; *wanted != '\0'; ++wanted, ++entry) {
    if (*entry != *wanted) return nullptr;
  }
  return *entry == '=' ? entry + 1 : nullptr;
}

// Empties the variable, and returns what it held; null if that was nothing.
char* take_value(char** entries, const char* name, size_t slot) {
  for (; *entries != nullptr; ++entries) {
    char* value = value_in(*entries, name);
    if (value == nullptr || *value == '\0') continue;
    volatile char* copy = g_emptied[slot].data();
    for (const char* next = *entries; next != value; ++next) *copy++ = *next;
    g_taken[slot] = std::exchange(*entries, g_emptied[slot].data());
    return value;
  }
  return nullptr;
}

void restore_preloads(char** entries) {
  char* restored = take_value(entries, trace::kRestoreVariable, 0);
  if (restored == nullptr) return;
  take_value(entries, trace::kHandoverVariable, 1);
  for (; *entries != nullptr; ++entries) {
    if (value_in(*entries, "LD_PRELOAD") != nullptr) *entries = restored;
  }
}

// A program that has its own copy of __libc_stack_end is relocated after the shim, so the resolver saw none.
void restore_if_missed() {
  if (g_taken[0] == nullptr && environ != nullptr) restore_preloads(environ);
}

}  // namespace

extern "C" {
__attribute__((used)) static auto torchguard_resolve_early() -> void (*)() {
  // Once libc has set `environ`, the process is running and the shim was not preloaded.
  if (environ == nullptr && __libc_stack_end != nullptr) {
    char** word = static_cast<char**>(__libc_stack_end) + 1;
    while (*word != nullptr) ++word;
    restore_preloads(word + 1);
  }
  return restore_if_missed;
}

__attribute__((ifunc("torchguard_resolve_early"))) void torchguard_restore_preloads();
}

std::array<const char*, 2> take_handover() {
  torchguard_restore_preloads();
  return g_taken;
}

}  // namespace torchguard::shim
