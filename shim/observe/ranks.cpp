#include "shim/observe/ranks.hpp"

#include <unistd.h>

#include <utility>

#include "shim/runtime/link_map.hpp"

namespace torchguard::shim {

// glibc's record of where the first stack began. The variables that a process starts with lie above it.
extern "C" void* __libc_stack_end;

RankWatch::RankWatch(const base::Environment& at_start) {
  for (const auto& [name, value] : at_start) take(name, value);
}

void RankWatch::take(std::string_view name, std::string_view value) {
  for (const auto& [rank, size] : trace::kRankVariables) {
    if (name == rank || name == size)
      changed_ = std::exchange(values_[std::string(name)], value) != value || changed_;
  }
}

std::vector<trace::Rank> RankWatch::news() {
  // Another thread's setenv can free the list while we read it, so no new entry is followed on trust.
  char** const list = environ;
  for (size_t i = 0; list != nullptr && list == environ; ++i) {
    const char* entry = list[i];
    if (entry == nullptr) break;
    if (i == seen_.size()) seen_.push_back(nullptr);
    if (std::exchange(seen_[i], entry) == entry || entry > __libc_stack_end || !is_readable(entry)) continue;
    const std::string_view text = entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos)
      take(text.substr(0, equals), text.substr(equals + 1));
  }
  std::vector<trace::Rank> ranks;
  if (!std::exchange(changed_, false)) return ranks;
  const auto number = [&](const char* name) {
    const int64_t value = base::parse_integer(base::value_of(values_, name)).value_or(-1);
    return value <= INT32_MAX ? static_cast<int>(value) : -1;
  };
  for (const auto& [rank, size] : trace::kRankVariables) {
    if (number(rank) >= 0) ranks.push_back({rank, number(rank), std::max(number(size), 0)});
  }
  return ranks;
}

}  // namespace torchguard::shim
