// Two jobs, rank by rank. Ranks that are alike in the one and alike in the other are compared once.
#include <set>

#include "tool/common/terminal.hpp"
#include "tool/logs/diff/comparison.hpp"
#include "tool/process/select.hpp"

namespace torchguard::tool {
namespace {

// One of the two jobs. A run that is no job has a single cohort.
struct ComparedJob {
  ComparedJob(Roster& roster, const Strings& paths) {
    if (roster.main().ranks.size() < 2) {
      const trace::Log main = main_log(paths, trace::Depth::events);
      cohorts.push_back({{}, Builds(main)});
      logs.push_back(main.path);
      return;
    }
    cohorts = cohorts_of(roster);
    for (size_t index = 0; index < cohorts.size(); ++index) {
      logs.push_back(roster.leader_of(cohorts[index].ranks[0]).path);
      for (const int rank : cohorts[index].ranks) by_rank[rank] = index;
      if (cohorts[index].ranks.size() > cohorts[usual].ranks.size()) usual = index;
    }
  }

  // A rank that only the other job has is held against what most ranks here have.
  size_t cohort_of(int rank) const { return by_rank.contains(rank) ? by_rank.at(rank) : usual; }

  std::vector<Cohort> cohorts;
  Strings logs;  // of each cohort's first rank
  std::map<int, size_t> by_rank;
  size_t usual = 0;  // the largest cohort
};

// Merges comparisons, each of which holds for some of the ranks, into one.
class ComparisonMerger {
 public:
  void add(const Comparison& part, const std::vector<int>& ranks) {
    for (const Difference& difference : part.differences) {
      const auto [entry, fresh] =
          differences_.try_emplace({difference.summary, difference.before, difference.after}, difference);
      entry->second.odd_ranks.insert(entry->second.odd_ranks.end(), ranks.begin(), ranks.end());
    }
    for (const VersionChange& change : part.packages) {
      VersionChange& known =
          packages_.try_emplace({change.name, change.before, change.after}, change).first->second;
      known.libraries = std::max(known.libraries, change.libraries);
      known.odd_ranks.insert(known.odd_ranks.end(), ranks.begin(), ranks.end());
    }
    for (const std::string& note : part.notes) notes_[note].insert(ranks.begin(), ranks.end());
  }

  Comparison result(const Roster& job, size_t compared) {
    Comparison result;
    for (auto& [key, difference] : differences_) {
      std::ranges::sort(difference.odd_ranks);
      difference.hosts = job.hosts_of(difference.odd_ranks);
      if (difference.odd_ranks.size() == compared) {
        difference.summary += ", in every rank";
      } else {
        difference.summary += ", in " + job.ranks_text(difference.odd_ranks);
      }
      result.differences.push_back(std::move(difference));
    }
    std::ranges::stable_sort(result.differences, {}, [](const Difference& difference) {
      return std::pair(difference.priority, difference.odd_ranks.size());
    });
    for (auto& [key, change] : packages_) {
      std::ranges::sort(change.odd_ranks);
      if (change.odd_ranks.size() == compared) change.odd_ranks.clear();
      result.packages.push_back(std::move(change));
    }
    for (const auto& [note, ranks] : notes_) {
      std::string& text = result.notes.emplace_back(note);
      if (ranks.size() != compared) text += " (" + rank_numbers({ranks.begin(), ranks.end()}) + ")";
    }
    if (result.differences.empty()) {
      result.summary = fmt::format("no differences: each of {} ranks loaded the same builds", compared);
    } else {
      result.summary = fmt::format("{} ranks compared; {}", compared, result.count_text());
    }
    return result;
  }

 private:
  std::map<std::array<std::string, 3>, Difference> differences_;
  std::map<std::array<std::string, 3>, VersionChange> packages_;
  std::map<std::string, std::set<int>> notes_;
};

// Adds the ranks that left no log in `job`, but did in `other`. `ordinal` is "first" or "second".
void add_missing_ranks(const Roster& job, const Roster& other, const char* ordinal, Comparison& result) {
  std::vector<int> ranks = job.main().missing_ranks;
  std::erase_if(ranks, [&](int rank) { return !other.main().ranks.contains(rank); });
  if (ranks.empty() || job.main().ranks.size() < 2) return;
  result.summary += "; " + rank_numbers(ranks) + " left no log in the " + ordinal + " job";
  result.missing_ranks.insert(result.missing_ranks.end(), ranks.begin(), ranks.end());
}

}  // namespace

Comparison compare_jobs(const Strings& before, const Strings& after) {
  Roster earlier(before), later(after);
  if (earlier.main().ranks.size() < 2 && later.main().ranks.size() < 2) {
    const trace::Log old = main_log(before, trace::Depth::bindings),
                     now = main_log(after, trace::Depth::bindings);
    return compare_runs(old, now, Builds(old), Builds(now));
  }
  const ComparedJob old(earlier, before), now(later, after);
  const Roster& job = later.main().ranks.size() < 2 ? earlier : later;
  std::map<std::pair<size_t, size_t>, std::vector<int>> pairs;
  for (const auto& [rank, processes] : job.main().ranks)
    pairs[{old.cohort_of(rank), now.cohort_of(rank)}].push_back(rank);

  ComparisonMerger merger;
  trace::Log first, second;
  for (const auto& [pair, ranks] : pairs) {
    if (first.path != old.logs[pair.first])
      first = trace::read_log(old.logs[pair.first], trace::Depth::bindings);
    if (second.path != now.logs[pair.second])
      second = trace::read_log(now.logs[pair.second], trace::Depth::bindings);
    merger.add(compare_runs(first, second, old.cohorts[pair.first].builds, now.cohorts[pair.second].builds),
               ranks);
  }
  Comparison result = merger.result(job, job.main().ranks.size());
  add_missing_ranks(earlier, later, "first", result);
  add_missing_ranks(later, earlier, "second", result);
  std::ranges::sort(result.missing_ranks);
  if (earlier.main().size() != later.main().size() &&
      std::min(earlier.main().ranks.size(), later.main().ranks.size()) > 1)
    result.notes.push_back(fmt::format("the first job had {} ranks, and the second {}", earlier.main().size(),
                                       later.main().size()));
  result.notes = result.notes + earlier.unreadable + later.unreadable;
  return result;
}

}  // namespace torchguard::tool
