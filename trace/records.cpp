#include "trace/records.hpp"

namespace torchguard::trace {

void ProcessRecord::add_rank(const Rank& added) {
  ranks[added.from] = added;
  const Rank* best = nullptr;
  for (const auto& [variable, size] : kRankVariables) {
    const auto found = ranks.find(variable);
    if (found == ranks.end()) continue;
    if (best == nullptr || (best->world_size == 1 && found->second.world_size > 1)) best = &found->second;
  }
  if (best == nullptr) return;
  rank = best->rank;
  rank_from = best->from;
  world_size = best->world_size;
}

}  // namespace torchguard::trace
