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
  // Past a limit of distinct keys, a new success is dropped. A failure or a decision never is.
  enum class Kind { success, important };

  // Whether this occurrence should be written: the first `times` of each key are. Later ones are
  // counted against the last `id` written.
  bool admit(uint64_t key, trace::EventId id, int times = 1, Kind kind = Kind::success) {
    Table& table = kind == Kind::success ? successes_ : important_;
    if (table.size() >= kMostKeys && !table.contains(key)) {
      if (kind == Kind::success) {
        ++dropped_;
        return false;
      }
      table.clear();
    }
    Entry& entry = table[key];
    if (entry.written >= times) {
      ++entry.repeat.times;
      return false;
    }
    ++entry.written;
    entry.repeat.id = id;
    return true;
  }

  // For occurrences that were counted elsewhere. False if the key is not one of ours.
  bool add(uint64_t key, int64_t times) {
    for (Table* table : {&successes_, &important_}) {
      const auto found = table->find(key);
      if (found == table->end()) continue;
      found->second.repeat.times += times;
      return true;
    }
    return false;
  }

  std::vector<trace::Repeat> counts() const {
    std::vector<trace::Repeat> result;
    for (const Table* table : {&successes_, &important_}) {
      for (const auto& [key, entry] : *table) {
        if (entry.repeat.times > 0 && entry.repeat.id != 0) result.push_back(entry.repeat);
      }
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

  using Table = std::unordered_map<uint64_t, Entry>;

  Table successes_;
  Table important_;
  int64_t dropped_ = 0;
};

}  // namespace torchguard::shim
