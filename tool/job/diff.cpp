#include "tool/cli/commands.hpp"
#include "tool/job/builds.hpp"
#include "tool/process/select.hpp"
#include "tool/launch/terminal.hpp"

namespace torchguard::cli {
namespace {

struct DiffOptions {
  std::string log;
  std::string other_log;
  std::string format;
};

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

int diff(const DiffOptions& options) {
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
  return comparison.differences.empty() && comparison.missing_ranks.empty() ? kFine : kFound;
}

}  // namespace

Command diff_command() {
  return make_command("diff", "Compare two runs, or the ranks of one job", diff, [](DiffOptions& o) {
    return OptionList{format_option(o.format),
                      log_option(o.log),
                      {"OTHER", "The later run; without it, the ranks in LOG are compared", &o.other_log}};
  });
}

}  // namespace torchguard::cli
