#include "tool/job/commands.hpp"
#include "tool/job/comparison.hpp"
#include "tool/launch/terminal.hpp"
#include "tool/process/select.hpp"

namespace torchguard::tool {
namespace {

void print_comparison(Comparison comparison, bool of_ranks) {
  constexpr size_t kShownDifferences = 30;
  print(line("{}", comparison.summary));
  if (!comparison.packages.empty()) print("\n");
  for (const PackageChange& change : comparison.packages) {
    const std::string versions = change.before.empty()  ? change.after + " is new"
                                 : change.after.empty() ? change.before + " is gone"
                                                        : change.before + " → " + change.after;
    print(line("{} {}, {}{}", change.name, versions, base::count_of(change.libraries, "library", "libraries"),
               change.odd_ranks.empty() ? "" : ", in " + rank_numbers(change.odd_ranks)));
  }
  std::erase_if(comparison.differences,
                [](const Difference& difference) { return !difference.package.empty(); });
  for (size_t i = 0; i < comparison.differences.size() && i < kShownDifferences; ++i) {
    const Difference& difference = comparison.differences[i];
    print("\n" + line("{}", difference.summary));
    if (!difference.before.empty()) print(line("  {} {}", of_ranks ? "most:" : "was:", difference.before));
    if (!difference.after.empty()) print(line("  {} {}", of_ranks ? "here:" : "now:", difference.after));
  }
  if (comparison.differences.size() > kShownDifferences) {
    print("\n" + line("and {} more; --format json lists them all",
                      comparison.differences.size() - kShownDifferences));
  }
  for (size_t i = 0; i < comparison.notes.size() && i < kShownDifferences; ++i)
    print(line("note: {}", comparison.notes[i]));
  if (comparison.notes.size() > kShownDifferences)
    print(line("note: and {} more", comparison.notes.size() - kShownDifferences));
}

Comparison compare_within(const Strings& paths) {
  Roster roster(paths);
  if (roster.ranks.empty()) {
    throw BadInput(
        "these logs have no rank (RANK, SLURM_PROCID or OMPI_COMM_WORLD_RANK); to compare two runs, give "
        "both: "
        "torchguard diff A B");
  }
  Comparison result = compare_ranks(roster, cohorts_of(roster));
  if (!result.missing_ranks.empty())
    result.summary += "; " + rank_numbers(result.missing_ranks) + " left no log";
  if (std::string mixture = roster.mixture(); !mixture.empty()) result.notes.push_back(std::move(mixture));
  result.notes = result.notes + roster.unreadable;
  return result;
}

}  // namespace

bool diff_logs(const LogOptions& options) {
  const bool of_ranks = options.other_log.empty();
  const Comparison comparison = of_ranks
                                    ? compare_within(select_logs(options.log))
                                    : compare_jobs(select_logs(options.log), select_logs(options.other_log));
  if (options.format == "json") {
    print(trace::to_json(comparison));
  } else {
    print_comparison(comparison, of_ranks);
  }
  return comparison.differences.empty() && comparison.missing_ranks.empty();
}

}  // namespace torchguard::tool
