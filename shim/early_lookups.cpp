#include "shim/early_lookups.hpp"

#include <array>
#include <atomic>

namespace torchguard::shim {
namespace {

struct EarlyLookup {
  void* handle;
  const void* caller;
  std::array<char, 200> symbol;
  std::array<char, 32> version;
  std::atomic<bool> ready;
};

constinit std::array<EarlyLookup, 1024> g_early{};
constinit std::atomic<size_t> g_early_count = 0;

template <size_t Size>
void copy_text(const char* text, std::array<char, Size>& out) {
  const volatile char* source = text;  // or the compiler makes this a call to libc
  for (size_t i = 0; source != nullptr && i + 1 < Size && source[i] != '\0'; ++i) out[i] = source[i];
}

}  // namespace

void remember_early_lookup(const LookupCall& call) {
  const size_t index = g_early_count++;
  if (index >= g_early.size()) return;
  EarlyLookup& entry = g_early[index];
  entry.handle = call.handle;
  entry.caller = call.caller;
  copy_text(call.symbol, entry.symbol);
  copy_text(call.version, entry.version);
  entry.ready = true;
}

size_t drain_early_lookups(const std::function<void(const LookupCall&)>& visit) {
  const size_t count = g_early_count;
  for (size_t i = 0; i < std::min(count, g_early.size()); ++i) {
    EarlyLookup& entry = g_early[i];
    if (!entry.ready.exchange(false)) continue;
    visit({entry.handle, entry.symbol.data(), entry.version[0] == '\0' ? nullptr : entry.version.data(),
           entry.caller});
  }
  return count - std::min(count, g_early.size());
}

}  // namespace torchguard::shim
