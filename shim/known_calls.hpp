// Calls that the guard has logged and has nothing new to say about. A hook that finds its call here only
// counts it, with no lock, no system call and no look at the link map.
//
// A key includes the epoch, which ends whenever an answer could change.
#pragma once

#include <array>
#include <atomic>
#include <functional>

#include "shim/report/repeats.hpp"

namespace torchguard::shim {

class KnownCalls {
 public:
  struct Entry {
    std::atomic<uint64_t> key = 0;
    std::atomic<int64_t> times = 0;
    std::atomic<void*> handle = nullptr;  // what a dlopen returned
    uint64_t logged_as = 0;               // its key among the guard's repeats
  };

  // From any thread, at any time:

  template <class... Parts>
  uint64_t key(const Parts&... parts) const {
    return key_of(epoch_.load(std::memory_order_relaxed), parts...) | 1;
  }
  Entry* find(uint64_t key);
  void end_epoch() { ++epoch_; }

  // Opens that the guard has not seen, by handle. A close that finds one need not be seen either.
  bool add_open(const void* handle);
  bool take_open(const void* handle);
  void undo_open(const void* handle);

  // Under the loader's lock:

  using Count = std::function<void(uint64_t logged_as, int64_t times)>;
  void add(uint64_t key, uint64_t logged_as, void* handle, const Count& count_evicted);
  void take_counts(const Count& count);
  void take_opens(const std::function<void(const void* handle, int opens)>& count);

 private:
  static constexpr size_t kWays = 4;
  struct Opens {
    std::atomic<const void*> handle = nullptr;
    std::atomic<int> count = 0;
  };

  Opens& opens_of(const void* handle) { return opens_[key_of(handle) % opens_.size()]; }
  size_t first_way(uint64_t key) const { return (key >> 8) % (entries_.size() / kWays) * kWays; }

  std::array<Entry, 2048> entries_;
  std::array<Opens, 256> opens_;
  std::atomic<bool> has_opens_ = false;
  std::atomic<uint64_t> epoch_ = 0;
  size_t added_ = 0;
};

extern constinit KnownCalls g_known_calls;

}  // namespace torchguard::shim
