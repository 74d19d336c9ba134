#include "shim/observe/ranks.hpp"

#include <unistd.h>

#include <utility>

#include "shim/runtime/link_map.hpp"

namespace torchguard::shim {

namespace {

constexpr const char* kLocalRank = "LOCAL_RANK";
// A step may have fewer tasks than its job, whose size it inherits.
constexpr const char* kStepSize = "SLURM_STEP_NUM_TASKS";

bool is_about_ranks(std::string_view name) {
  const auto is_it = [&](const auto& variables) {
    return name == variables.first || name == variables.second;
  };
  return name == kLocalRank || name == kStepSize || std::ranges::any_of(trace::kRankVariables, is_it);
}

}  // namespace

std::optional<int> count_in(std::string_view text) {
  const int64_t value = base::parse_integer(text).value_or(-1);
  if (value < 0 || value > INT32_MAX) return std::nullopt;
  return static_cast<int>(value);
}

RankWatch::RankWatch(const base::Environment& at_start) {
  for (const auto& [name, value] : at_start) take(name, value);
}

void RankWatch::take(std::string_view name, std::string_view value) {
  if (is_about_ranks(name)) changed_ = std::exchange(values_[std::string(name)], value) != value || changed_;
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
  const auto number = [&](const char* name) { return count_in(base::value_of(values_, name)); };
  for (const auto& [variable, size] : trace::kRankVariables) {
    const std::optional<int> place = number(variable);
    if (!place) continue;
    trace::Rank& rank = ranks.emplace_back(trace::Rank{variable, *place, number(size).value_or(0)});
    if (rank.from == "RANK") rank.local_rank = number(kLocalRank);
    if (rank.from == "SLURM_PROCID") rank.world_size = number(kStepSize).value_or(rank.world_size);
  }
  return ranks;
}

}  // namespace torchguard::shim
