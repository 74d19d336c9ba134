// The ranks of one job, against their majority.
#include <set>

#include "tool/job/comparison.hpp"
#include "tool/launch/terminal.hpp"

namespace torchguard::tool {
namespace {

// The cohorts that have one build of a library, or that lack it.
struct Camp {
  const Build* build = nullptr;  // of the first
  bool has_it = true;
  std::vector<size_t> cohorts{};
  size_t ranks = 0;
};

class RankComparison {
 public:
  RankComparison(const Roster& roster, const std::vector<Cohort>& cohorts)
      : roster_(roster), cohorts_(cohorts), differences_of_(cohorts.size()), is_excused_(cohorts.size()) {}

  Comparison result() {
    std::map<std::string_view, Holders> holders;
    for (size_t index = 0; index < cohorts_.size(); ++index) {
      for (const Build* build : cohorts_[index].builds.all()) holders[build->name].emplace_back(index, build);
    }
    std::vector<std::pair<Difference, Camp>> found;
    for (const auto& [name, some] : holders) {
      const std::vector<Camp> camps = camps_of(some);
      if (camps.size() < 2) continue;
      const Camp& usual =
          *std::ranges::max_element(camps, {}, [&](const Camp& camp) { return weight(camp); });
      for (const Camp& camp : camps) {
        if (&camp != &usual) found.emplace_back(difference_of(std::string(name), camp, usual), camp);
      }
    }
    std::ranges::stable_sort(found, {}, [](const auto& one) { return one.first.innocence; });
    Comparison result{.missing_ranks = roster_.missing_ranks};
    for (auto& [difference, camp] : found) {
      for (const size_t index : camp.cohorts) differences_of_[index].push_back(result.differences.size());
      result.differences.push_back(std::move(difference));
    }
    result.groups = groups();
    add_excuse(result.notes);
    return result;
  }

 private:
  using Holders = std::vector<std::pair<size_t, const Build*>>;

  void join(Camp& camp, size_t index) const {
    camp.cohorts.push_back(index);
    camp.ranks += cohorts_[index].ranks.size();
  }

  std::vector<Camp> camps_of(Holders holders) {
    // Those that loaded it come first, and those with most files under the name.
    std::ranges::stable_sort(holders, std::greater(), [](const auto& holder) {
      return std::pair(!holder.second->only_tried, holder.second->ids.size());
    });
    const Build& example = *holders[0].second;
    if (example.only_tried) return {};
    std::vector<Camp> camps;
    Camp lacking{.has_it = false};
    std::vector<bool> is_placed(cohorts_.size());
    for (const auto& [index, held] : holders) {
      const Build& build = *held;
      const bool may_be_partial = cohorts_[index].builds.cut_short && !build.ids.empty();
      auto camp = std::ranges::find_if(camps, [&](const Camp& one) { return build.is_same(*one.build); });
      if (camp == camps.end() && may_be_partial)
        camp = std::ranges::find_if(camps, [&](const Camp& one) { return build.is_part_of(*one.build); });
      is_placed[index] = true;
      if (build.only_tried && (camp == camps.end() ? build.ids.empty() : !camp->build->only_tried)) {
        if (lacking.cohorts.empty()) lacking.build = &build;
        join(lacking, index);
      } else {
        join(camp != camps.end() ? *camp : camps.emplace_back(Camp{&build}), index);
      }
    }
    for (size_t index = 0; index < cohorts_.size(); ++index) {
      if (is_placed[index]) continue;
      if (cohorts_[index].builds.has_passed(example, cohorts_[holders[0].first].builds)) {
        lacking.build = nullptr;  // they did not all try
        join(lacking, index);
      } else {
        is_excused_[index] = true;
      }
    }
    if (lacking.ranks > 0) camps.push_back(std::move(lacking));
    return camps;
  }

  // In a tie, the odd ones are those that failed, or else the later.
  std::tuple<size_t, bool, int> weight(const Camp& camp) const {
    const int first = cohorts_[*std::ranges::min_element(camp.cohorts)].ranks[0];
    return {camp.ranks, roster_.outcome_of(first) != Outcome::failed, ~first};
  }

  Difference difference_of(const std::string& name, const Camp& odd, const Camp& usual) const {
    const auto text_of = [](const Camp& camp) {
      return camp.build != nullptr ? camp.build->text() : "not loaded";
    };
    Difference difference{.kind = !odd.has_it     ? DifferenceKind::removed
                                  : !usual.has_it ? DifferenceKind::added
                                                  : DifferenceKind::changed,
                          .library = name,
                          .before = text_of(usual),
                          .after = text_of(odd)};
    for (const size_t index : odd.cohorts) {
      const std::vector<int>& ranks = cohorts_[index].ranks;
      difference.odd_ranks.insert(difference.odd_ranks.end(), ranks.begin(), ranks.end());
    }
    std::ranges::sort(difference.odd_ranks);
    difference.hosts = roster_.hosts_of(difference.odd_ranks);
    const bool is_unfound = odd.build != nullptr && odd.build->ids.empty();
    const char* verb = is_unfound       ? " did not find "
                       : !odd.has_it    ? " did not load "
                       : !usual.has_it  ? (odd.build->only_tried ? " failed to load " : " also loaded ")
                       : odd.ranks == 1 ? " has another "
                                        : " have another ";
    difference.summary = roster_.ranks_text(difference.odd_ranks) + verb + name;
    difference.innocence = is_unfound ? 1 : difference.kind == DifferenceKind::changed ? 0 : 2;
    return difference;
  }

  std::vector<RankGroup> groups() const {
    std::map<std::vector<size_t>, std::vector<int>> alike;
    for (size_t index = 0; index < cohorts_.size(); ++index) {
      std::vector<int>& ranks = alike[differences_of_[index]];
      ranks.insert(ranks.end(), cohorts_[index].ranks.begin(), cohorts_[index].ranks.end());
    }
    std::vector<RankGroup> groups;
    for (auto& [differences, ranks] : alike) {
      std::ranges::sort(ranks);
      groups.push_back({std::move(ranks), differences});
    }
    std::ranges::stable_sort(groups, std::greater(),
                             [](const RankGroup& group) { return group.ranks.size(); });
    return groups;
  }

  void add_excuse(Strings& notes) const {
    std::vector<int> ranks;
    for (size_t index = 0; index < cohorts_.size(); ++index) {
      if (is_excused_[index])
        ranks.insert(ranks.end(), cohorts_[index].ranks.begin(), cohorts_[index].ranks.end());
    }
    std::ranges::sort(ranks);
    if (!ranks.empty())
      notes.push_back(rank_numbers(ranks) +
                      " ended early, so the libraries that others loaded later are not compared");
  }

  const Roster& roster_;
  const std::vector<Cohort>& cohorts_;
  std::vector<std::vector<size_t>> differences_of_;
  std::vector<bool> is_excused_;
};

}  // namespace

std::vector<Cohort> cohorts_of(const Roster& roster, const std::vector<Builds>& by_kind) {
  std::vector<Cohort> cohorts;
  std::map<std::tuple<size_t, std::set<size_t>, bool>, size_t> known;
  for (const auto& [number, rank] : roster.ranks) {
    const Participant& leader = roster.processes[rank.leader];
    std::set<size_t> kinds;
    for (const size_t index : rank.processes) kinds.insert(roster.processes[index].kind);
    const bool cut_short = rank.ending.outcome() != Outcome::finished;
    const auto [entry, fresh] = known.try_emplace({leader.kind, kinds, cut_short}, cohorts.size());
    if (fresh) {
      Builds builds = by_kind[leader.kind];
      for (const size_t kind : kinds) builds.add_worker(by_kind[kind]);
      builds.cut_short = cut_short;
      cohorts.push_back({{}, std::move(builds)});
    }
    cohorts[entry->second].ranks.push_back(number);
  }
  return cohorts;
}

std::vector<Cohort> cohorts_of(Roster& roster) {
  std::vector<Builds> by_kind(roster.kinds.size());
  roster.for_each_kind([&](size_t kind, Process&, trace::Log& log) { by_kind[kind] = Builds(log); });
  return cohorts_of(roster, by_kind);
}

Comparison compare_ranks(const Roster& roster, const std::vector<Cohort>& cohorts) {
  Comparison result = RankComparison(roster, cohorts).result();
  const size_t agreeing = result.groups.at(0).ranks.size();
  result.summary = agreeing > 1               ? fmt::format("{} ranks agree", agreeing)
                   : roster.ranks.size() == 1 ? "only 1 rank left a log"
                                              : "no two ranks agree";
  if (!result.differences.empty()) result.summary += "; " + result.differences[0].summary;
  return result;
}

}  // namespace torchguard::tool
