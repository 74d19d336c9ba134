#include "shim/early_lookups.hpp"

#include <array>
#include <atomic>
#include <cstring>

namespace torchguard::shim {
namespace {

struct EarlyLookup {
  void* handle;
  const void* caller;
  void* result;
  std::array<char, 200> symbol;
  std::array<char, 32> version;
  std::atomic<bool> ready;
};

constinit std::array<EarlyLookup, 1024> g_early{};
constinit std::atomic<size_t> g_early_count = 0;
constinit std::atomic<bool> g_may_wait = false;

template <size_t Size>
void copy_text(const char* text, std::array<char, Size>& out) {
  const volatile char* source = text;  // or the compiler makes this a call to libc
  size_t i = 0;
  for (; source != nullptr && i + 1 < Size && source[i] != '\0'; ++i) out[i] = source[i];
  out[i] = '\0';
}

void store(const LookupCall& call, void* result) {
  const size_t index = g_early_count++;
  if (index >= g_early.size()) return;
  EarlyLookup& entry = g_early[index];
  entry.handle = call.handle;
  entry.caller = call.caller;
  entry.result = result;
  copy_text(call.symbol, entry.symbol);
  copy_text(call.version, entry.version);
  entry.ready = true;
}

}  // namespace

void remember_early_lookup(const LookupCall& call) { store(call, nullptr); }

bool let_wait(const LookupCall& call, void* result) {
  constexpr size_t kMostWaiting = 32;  // a process that is killed loses them
  if (!g_may_wait || g_early_count >= kMostWaiting || call.version != nullptr ||
      std::strlen(call.symbol) >= sizeof EarlyLookup::symbol)
    return false;
  store(call, result);
  return true;
}

void let_lookups_wait(bool allowed) { g_may_wait = allowed; }
bool has_waiting_lookups() { return g_early_count > 0; }

size_t drain_early_lookups(const std::function<void(const LookupCall&, std::optional<void*>)>& visit) {
  const size_t count = g_early_count.exchange(0);
  for (size_t i = 0; i < std::min(count, g_early.size()); ++i) {
    EarlyLookup& entry = g_early[i];
    if (!entry.ready.exchange(false)) continue;
    visit({entry.handle, entry.symbol.data(), entry.version[0] == '\0' ? nullptr : entry.version.data(),
           entry.caller},
          entry.result != nullptr ? std::optional(entry.result) : std::nullopt);
  }
  return count - std::min(count, g_early.size());
}

}  // namespace torchguard::shim
