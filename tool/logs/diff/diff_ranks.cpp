// The ranks of one job, against their majority.
#include <set>

#include "tool/common/terminal.hpp"
#include "tool/logs/diff/comparison.hpp"

namespace torchguard::tool {
namespace {

// The cohorts that have one build of a library, or that lack it.
struct BuildGroup {
  const Build* build = nullptr;  // that of the first cohort
  bool has_it = true;
  std::vector<size_t> cohorts{};
  size_t ranks = 0;

  bool is_unfound() const { return build != nullptr && build->ids.empty(); }
};

DifferenceKind kind_of(const BuildGroup& odd, const BuildGroup& usual) {
  if (!odd.has_it) return DifferenceKind::removed;
  return usual.has_it ? DifferenceKind::changed : DifferenceKind::added;
}

const char* verb_for(const BuildGroup& odd, const BuildGroup& usual) {
  if (odd.is_unfound()) return " did not find ";
  if (!odd.has_it) return " did not load ";
  if (usual.has_it) return odd.ranks == 1 ? " has another " : " have another ";
  return odd.build->only_tried ? " failed to load " : " also loaded ";
}

// The group with the same build, or null. A cohort that ended early may have only some of the group's files.
BuildGroup* matching_group(std::vector<BuildGroup>& groups, const Build& build, bool ended_early) {
  for (BuildGroup& group : groups) {
    if (build.is_same(*group.build)) return &group;
  }
  if (!ended_early || build.ids.empty()) return nullptr;
  for (BuildGroup& group : groups) {
    if (build.is_part_of(*group.build)) return &group;
  }
  return nullptr;
}

// A failed try counts as lacking the library if it found no file, or the same file that others did load.
bool counts_as_lacking(const Build& build, const BuildGroup* match) {
  if (!build.only_tried) return false;
  if (match == nullptr) return build.ids.empty();
  return !match->build->only_tried;
}

class RankComparison {
 public:
  RankComparison(const Roster& roster, const std::vector<Cohort>& cohorts)
      : roster_(roster),
        cohorts_(cohorts),
        differences_of_(cohorts.size()),
        ended_too_early_(cohorts.size()) {}

  Comparison result() {
    std::map<std::string_view, CohortBuilds> holders;
    for (size_t index = 0; index < cohorts_.size(); ++index) {
      for (const Build* build : cohorts_[index].builds.all()) holders[build->name].emplace_back(index, build);
    }
    std::vector<std::pair<Difference, BuildGroup>> found;
    for (const auto& [name, some] : holders) {
      const std::vector<BuildGroup> alike = groups_of(some);
      if (alike.size() < 2) continue;
      const BuildGroup& usual =
          *std::ranges::max_element(alike, {}, [&](const BuildGroup& group) { return weight(group); });
      for (const BuildGroup& group : alike) {
        if (&group != &usual) found.emplace_back(difference_of(std::string(name), group, usual), group);
      }
    }
    std::ranges::stable_sort(found, {}, [](const auto& one) { return one.first.priority; });
    Comparison result{.missing_ranks = roster_.main().missing_ranks};
    for (auto& [difference, group] : found) {
      for (const size_t index : group.cohorts) differences_of_[index].push_back(result.differences.size());
      result.differences.push_back(std::move(difference));
    }
    result.groups = groups();
    note_early_endings(result.notes);
    return result;
  }

 private:
  // The cohorts that have a library of one name, each with its build.
  using CohortBuilds = std::vector<std::pair<size_t, const Build*>>;

  void join(BuildGroup& group, size_t index) const {
    group.cohorts.push_back(index);
    group.ranks += cohorts_[index].ranks.size();
  }

  std::vector<BuildGroup> groups_of(CohortBuilds holders) {
    // Those that loaded it come first, and those with most files under the name.
    std::ranges::stable_sort(holders, std::greater(), [](const auto& holder) {
      return std::pair(!holder.second->only_tried, holder.second->ids.size());
    });
    const Build& example = *holders[0].second;
    if (example.only_tried) return {};
    std::vector<BuildGroup> alike;
    BuildGroup lacking{.has_it = false};
    std::vector<bool> is_placed(cohorts_.size());
    for (const auto& [index, held] : holders) {
      const Build& build = *held;
      BuildGroup* match = matching_group(alike, build, cohorts_[index].builds.cut_short);
      is_placed[index] = true;
      if (counts_as_lacking(build, match)) {
        if (lacking.cohorts.empty()) lacking.build = &build;
        join(lacking, index);
      } else if (match != nullptr) {
        join(*match, index);
      } else {
        join(alike.emplace_back(BuildGroup{&build}), index);
      }
    }
    for (size_t index = 0; index < cohorts_.size(); ++index) {
      if (is_placed[index]) continue;
      if (cohorts_[index].builds.has_passed(example, cohorts_[holders[0].first].builds)) {
        lacking.build = nullptr;  // not all of these cohorts tried to load it
        join(lacking, index);
      } else {
        ended_too_early_[index] = true;
      }
    }
    if (lacking.ranks > 0) alike.push_back(std::move(lacking));
    return alike;
  }

  // The group with the greatest weight is the majority. In a tie, a group that did not fail wins, and then
  // the one with the lowest rank; `~` reverses the order without overflow.
  std::tuple<size_t, bool, int> weight(const BuildGroup& group) const {
    const int first = cohorts_[*std::ranges::min_element(group.cohorts)].ranks[0];
    return {group.ranks, roster_.outcome_of(first) != EndingKind::failed, ~first};
  }

  Difference difference_of(const std::string& name, const BuildGroup& odd, const BuildGroup& usual) const {
    const auto text_of = [](const BuildGroup& group) {
      return group.build != nullptr ? group.build->text() : "not loaded";
    };
    Difference difference{
        .kind = kind_of(odd, usual), .library = name, .before = text_of(usual), .after = text_of(odd)};
    for (const size_t index : odd.cohorts) {
      const std::vector<int>& ranks = cohorts_[index].ranks;
      difference.odd_ranks.insert(difference.odd_ranks.end(), ranks.begin(), ranks.end());
    }
    std::ranges::sort(difference.odd_ranks);
    difference.hosts = roster_.hosts_of(difference.odd_ranks);
    difference.summary = roster_.ranks_text(difference.odd_ranks) + verb_for(odd, usual) + name;
    if (odd.is_unfound()) {
      difference.priority = 1;
    } else if (difference.kind != DifferenceKind::changed) {
      difference.priority = 2;
    }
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

  void note_early_endings(Strings& notes) const {
    std::vector<int> ranks;
    for (size_t index = 0; index < cohorts_.size(); ++index) {
      if (ended_too_early_[index])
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
  std::vector<bool> ended_too_early_;  // by cohort: it never reached some library that others loaded
};

}  // namespace

std::vector<Cohort> cohorts_of(const Roster& roster, const std::vector<Builds>& by_kind) {
  std::vector<Cohort> cohorts;
  std::map<std::tuple<size_t, std::set<size_t>, bool>, size_t> known;
  for (const auto& [number, rank] : roster.main().ranks) {
    const Participant& leader = roster.processes[rank.leader];
    std::set<size_t> kinds;
    for (const size_t index : rank.processes) kinds.insert(roster.processes[index].kind);
    const bool cut_short = rank.ending.outcome() != EndingKind::finished;
    const auto [entry, fresh] = known.try_emplace({leader.kind, kinds, cut_short}, cohorts.size());
    if (fresh) {
      Builds builds = by_kind[leader.kind];
      for (const size_t kind : kinds) builds.add_worker(by_kind[kind]);
      builds.cut_short = cut_short || builds.is_log_cut;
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
  result.summary = roster.main().ranks.size() == 1 ? "only 1 rank left a log" : "no two ranks agree";
  if (agreeing > 1) result.summary = fmt::format("{} ranks agree", agreeing);
  if (!result.differences.empty()) result.summary += "; " + result.differences[0].summary;
  return result;
}

}  // namespace torchguard::tool
