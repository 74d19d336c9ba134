// What `diff` finds: between two runs, among the ranks of a job, or between two jobs.
#pragma once

#include "tool/logs/diff/builds.hpp"
#include "tool/logs/job/roster.hpp"

namespace torchguard::tool {

// In the order of how likely each is to be the cause.
enum class DifferenceKind { changed, provider, variable, added, removed };
TORCHGUARD_NAMES(DifferenceKind, "changed", "provider", "variable", "added", "removed")

struct Difference {
  DifferenceKind kind{};
  std::string summary;
  std::string library;
  std::vector<int> odd_ranks;
  Strings hosts;
  std::string variable;
  std::string before;  // within a job: what the majority has
  std::string after;
  Strings symbols;
  std::string package;  // whose change of version explains it
  Strings added;        // the entries of a search path
  Strings removed;
  TORCHGUARD_FIELDS(kind, summary, library, odd_ranks, hosts, variable, before, after, symbols, package,
                    added, removed)

  int priority = 0;  // the likeliest cause has the lowest number
};

struct VersionChange {
  std::string name;
  std::string before;  // "" if it was not installed
  std::string after;
  size_t libraries = 0;
  std::vector<int> odd_ranks;  // between two jobs: the ranks that have the change, unless all do
  TORCHGUARD_FIELDS(name, before, after, libraries, odd_ranks)

  // "pillow 13.0.0 → 11.3.0", or "pillow 13.0.0 is new".
  std::string text() const;
};

struct RankGroup {
  std::vector<int> ranks;
  TORCHGUARD_FIELDS(ranks)

  std::vector<size_t> differences;  // indices into Comparison::differences
};

struct Comparison {
  std::string summary;
  std::vector<Difference> differences;  // the likeliest cause first
  std::vector<RankGroup> groups;        // the largest first
  std::vector<int> missing_ranks;
  Strings notes;
  std::vector<VersionChange> packages;
  TORCHGUARD_FIELDS(summary, differences, groups, missing_ranks, notes, packages)

  // "3 differences, the likeliest cause first", where a package counts as one.
  std::string count_text() const;
};

// Ranks whose processes are of the same kinds, with what those loaded.
struct Cohort {
  std::vector<int> ranks;
  Builds builds;
};
std::vector<Cohort> cohorts_of(const Roster& roster, const std::vector<Builds>& by_kind);
std::vector<Cohort> cohorts_of(Roster& roster);

Comparison compare_runs(const trace::Log& before, const trace::Log& after, const Builds& old,
                        const Builds& now);
Comparison compare_ranks(const Roster& roster, const std::vector<Cohort>& cohorts);
// Each rank against the same rank. A side that is no job counts as every rank.
Comparison compare_jobs(const Strings& before, const Strings& after);

}  // namespace torchguard::tool
