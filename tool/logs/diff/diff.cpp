#include "tool/common/terminal.hpp"
#include "tool/logs/commands.hpp"
#include "tool/logs/diff/comparison.hpp"
#include "tool/process/select.hpp"

namespace torchguard::tool {
namespace {

void print_difference(const Difference& difference, bool of_ranks) {
  const auto shown_entry = [](const std::string& entry) {
    return entry.empty() ? "(an empty entry, for the working directory)" : entry;
  };
  print_entries("\n" + line("{}", difference.summary));
  for (const std::string& entry : difference.added) print_entries(line("  added:   {}", shown_entry(entry)));
  for (const std::string& entry : difference.removed)
    print_entries(line("  removed: {}", shown_entry(entry)));
  if (!difference.added.empty() || !difference.removed.empty()) return;
  const char* before_label = of_ranks ? "most:" : "was:";
  const char* after_label = of_ranks ? "here:" : "now:";
  if (!difference.before.empty()) print_entries(line("  {} {}", before_label, difference.before));
  if (!difference.after.empty()) print_entries(line("  {} {}", after_label, difference.after));
}

void print_comparison(Comparison comparison, bool of_ranks) {
  constexpr size_t kShownDifferences = 30;
  print_entries(line("{}", comparison.summary));
  if (!comparison.packages.empty()) print("\n");
  for (const VersionChange& change : comparison.packages) {
    std::string text = change.text() + ", " + base::count_of(change.libraries, "library", "libraries");
    if (!change.odd_ranks.empty()) text += ", in " + rank_numbers(change.odd_ranks);
    print_entries(line("{}", text));
  }
  std::erase_if(comparison.differences,
                [](const Difference& difference) { return !difference.package.empty(); });
  for (size_t i = 0; i < comparison.differences.size() && i < kShownDifferences; ++i) {
    print_difference(comparison.differences[i], of_ranks);
  }
  if (comparison.differences.size() > kShownDifferences) {
    print_entries("\n" + line("and {} more; --format json lists them all",
                              comparison.differences.size() - kShownDifferences));
  }
  for (size_t i = 0; i < comparison.notes.size() && i < kShownDifferences; ++i)
    print_entries(line("note: {}", comparison.notes[i]));
  if (comparison.notes.size() > kShownDifferences)
    print_entries(line("note: and {} more", comparison.notes.size() - kShownDifferences));
}

Comparison compare_within(const Strings& paths) {
  Roster roster(paths);
  if (roster.main().ranks.empty()) {
    throw BadInput(
        "these logs have no rank (RANK, SLURM_PROCID or OMPI_COMM_WORLD_RANK); to compare two runs, give "
        "both: torchguard diff A B");
  }
  Comparison result = compare_ranks(roster, cohorts_of(roster));
  if (!result.missing_ranks.empty())
    result.summary += "; " + rank_numbers(result.missing_ranks) + " left no log";
  if (std::string mixed_jobs_note = roster.mixed_jobs_note(); !mixed_jobs_note.empty())
    result.notes.push_back(std::move(mixed_jobs_note));
  if (roster.attempts.size() > 1) result.notes.push_back("these are the ranks of " + roster.main().name);
  result.notes = result.notes + roster.unreadable;
  return result;
}

}  // namespace

bool diff_logs(const LogOptions& options) {
  const bool of_ranks = options.other_log.empty();
  Comparison comparison;
  if (of_ranks) {
    comparison = compare_within(select_logs(options.log));
  } else {
    comparison = compare_jobs(select_logs(options.log), select_logs(options.other_log));
  }
  if (options.format == "json") {
    print(trace::to_json(comparison));
  } else {
    print_comparison(comparison, of_ranks);
  }
  return comparison.differences.empty() && comparison.missing_ranks.empty();
}

}  // namespace torchguard::tool
