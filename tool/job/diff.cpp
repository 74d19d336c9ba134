#include "tool/job/builds.hpp"
#include "tool/job/commands.hpp"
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
    print(line("{} {}, {}", change.name, versions, base::count_of(change.libraries, "library", "libraries")));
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
  for (const std::string& note : comparison.notes) print(line("note: {}", note));
}

}  // namespace

bool diff_logs(const LogOptions& options) {
  const bool of_ranks = options.other_log.empty();
  const Comparison comparison =
      of_ranks ? compare_ranks(select_logs(options.log))
               : compare_runs(main_log(select_logs(options.log), trace::Depth::bindings),
                              main_log(select_logs(options.other_log), trace::Depth::bindings));
  if (options.format == "json") {
    print(trace::to_json(comparison));
  } else {
    print_comparison(comparison, of_ranks);
  }
  return comparison.differences.empty() && comparison.missing_ranks.empty();
}

}  // namespace torchguard::tool
