// Keeps memory and the log bounded when a host repeats a call, by counting what was already written.
#pragma once

#include <unordered_map>

#include "trace/records.hpp"

namespace torchguard::shim {

template <class... Parts>
uint64_t key_of(const Parts&... parts) {
  uint64_t key = 0;
  const auto mix = [&](uint64_t hash) {
    key = (key ^ hash) * 0x9e3779b97f4a7c15;
    key ^= key >> 29;
  };
  (mix(std::hash<Parts>()(parts) + 1), ...);
  return key;
}

class Repeats {
 public:
  // Whether this occurrence should be written: the first `times` of each key are. Later ones are
  // counted against the last `id` written. Past a limit of distinct keys, new ones are dropped.
  bool admit(uint64_t key, trace::EventId id, int times = 1) {
    if (entries_.size() >= kMostKeys && !entries_.contains(key)) {
      ++dropped_;
      return false;
    }
    Entry& entry = entries_[key];
    if (entry.written >= times) {
      ++entry.repeat.times;
      return false;
    }
    ++entry.written;
    entry.repeat.id = id;
    return true;
  }

  std::vector<trace::Repeat> counts() const {
    std::vector<trace::Repeat> result;
    for (const auto& [key, entry] : entries_) {
      if (entry.repeat.times > 0 && entry.repeat.id != 0) result.push_back(entry.repeat);
    }
    return result;
  }

  int64_t dropped() const { return dropped_; }

 private:
  static constexpr size_t kMostKeys = 30'000;

  struct Entry {
    trace::Repeat repeat;
    int written = 0;
  };

  std::unordered_map<uint64_t, Entry> entries_;
  int64_t dropped_ = 0;
};

}  // namespace torchguard::shim
