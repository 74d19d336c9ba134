#include "shim/known_calls.hpp"

namespace torchguard::shim {

constinit KnownCalls g_known_calls;

KnownCalls::Entry* KnownCalls::find(uint64_t key) {
  for (size_t way = 0; way < kWays; ++way) {
    Entry& entry = entries_[first_way(key) + way];
    if (entry.key.load(std::memory_order_acquire) == key) return &entry;
  }
  return nullptr;
}

bool KnownCalls::add_open(const void* handle) {
  Opens& opens = opens_of(handle);
  if (opens.handle != handle) return false;
  ++opens.count;
  if (!has_opens_) has_opens_ = true;
  return true;
}

bool KnownCalls::take_open(const void* handle) {
  Opens& opens = opens_of(handle);
  int count = opens.count;
  return opens.handle == handle && count > 0 && opens.count.compare_exchange_strong(count, count - 1);
}

void KnownCalls::undo_open(const void* handle) {
  --opens_of(handle).count;
  has_opens_ = true;
}

void KnownCalls::add(uint64_t key, uint64_t logged_as, void* handle, const Count& count_evicted) {
  if (find(key) != nullptr) return;
  Entry& entry = entries_[first_way(key) + added_++ % kWays];
  entry.key = 0;
  if (const int64_t times = entry.times.exchange(0)) count_evicted(entry.logged_as, times);
  entry.logged_as = logged_as;
  entry.handle = handle;
  if (handle != nullptr && opens_of(handle).count == 0) opens_of(handle).handle = handle;
  entry.key = key;
}

void KnownCalls::take_counts(const Count& count) {
  if (added_ == 0) return;
  for (Entry& entry : entries_) {
    if (entry.times != 0) count(entry.logged_as, entry.times.exchange(0));
  }
}

void KnownCalls::take_opens(const std::function<void(const void*, int)>& count) {
  if (!has_opens_.exchange(false)) return;
  for (Opens& opens : opens_) {
    if (opens.count != 0) count(opens.handle, opens.count.exchange(0));
  }
}

}  // namespace torchguard::shim
