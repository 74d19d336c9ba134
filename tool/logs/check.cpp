#include <set>

#include "policy/rulebook.hpp"
#include "tool/common/read_failures.hpp"
#include "tool/common/terminal.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/logs/commands.hpp"
#include "tool/logs/examination.hpp"
#include "tool/logs/lock/lock_review.hpp"
#include "tool/logs/summary.hpp"
#include "tool/process/select.hpp"

namespace torchguard::tool {
namespace {

struct CheckResult {
  bool passed = true;
  size_t processes = 0;
  std::vector<Reported> findings;
  Strings problems;
  std::vector<int> missing_ranks;
  std::optional<Comparison> lock;
  TORCHGUARD_FIELDS(passed, processes, findings, problems, missing_ranks, lock)
};

// The policy over that of each environment, which its processes obeyed too.
class Policies {
 public:
  explicit Policies(PolicyChoice choice) : choice_(std::move(choice)) {}

  const policy::Policy& of(const std::string& prefix) {
    const std::lock_guard lock(mutex_);
    if (!by_prefix_.contains(prefix)) by_prefix_.emplace(prefix, usable_policy(choice_, prefix));
    return by_prefix_.at(prefix);
  }

  std::string names() const {
    Strings files;
    for (const auto& [prefix, policy] : by_prefix_) {
      if (!policy.file.empty()) base::add_once(files, policy.file);
    }
    return files.empty() ? "the built-in presets" : base::list_some(files);
  }

 private:
  PolicyChoice choice_;
  std::mutex mutex_;
  std::map<std::string, policy::Policy> by_prefix_;
};

// A run in warn mode goes on past a broken rule; the gate does not.
Faults judge(Process& process, const policy::Policy& policy, ExaminationOptions how, LockGate* lock) {
  const trace::Log& log = process.log;
  const std::vector<trace::Ignore>& ignores = policy.file.empty() ? log.policy.ignore : policy.ignores;
  how.known = kEnforced;
  how.ignores = &ignores;
  Faults faults = faults_of(process, how);
  for (Fault& fault : breaches(process, policy)) {
    apply_ignores(ignores, fault);
    add_fault(faults, std::move(fault));
  }
  if (lock != nullptr) lock->judge(process, ignores, faults);
  return faults;
}

void judge_all(Roster& roster, Policies& policies, LockGate* lock, CheckResult& result) {
  std::vector<Faults> faults(roster.kinds.size());
  Strings dropped_records(faults.size()), lacks_parent(faults.size()), damage(faults.size());
  roster.for_each_kind([&](size_t kind, Process& process, trace::Log& log) {
    faults[kind] =
        judge(process, policies.of(log.process.prefix), examination_of(log, roster.processes.size()), lock);
    damage[kind] = log.damage;
    dropped_records[kind] = thinning_of(log);
    lacks_parent[kind] = log.lacks_parent;
  });
  result.findings = gathered_findings(roster, faults);
  result.problems = roster.unreadable;
  if (lock != nullptr) result.lock = lock->comparison();
  for (size_t kind = 0; kind < faults.size(); ++kind) {
    if (!dropped_records[kind].empty())
      tell("note: " + roster.names_of({kind}) + ": " + dropped_records[kind]);
    if (!damage[kind].empty()) {
      for (const size_t index : roster.kinds[kind])
        result.problems.push_back(roster.processes[index].path + " is incomplete: " + damage[kind]);
    }
    if (!lacks_parent[kind].empty())
      base::add_once(result.problems, "the log of a worker's parent is missing: " + lacks_parent[kind]);
  }
  if (const std::string mixed_jobs_note = roster.mixed_jobs_note(); !mixed_jobs_note.empty())
    tell("note: " + mixed_jobs_note);
}

// An attempt that was restarted may have been stopped before all its ranks began.
void require_every_rank(const Roster& roster, CheckResult& result) {
  std::set<int> missing;
  for (const JobAttempt& attempt : roster.attempts) {
    if (attempt.is_superseded || attempt.missing_ranks.empty()) continue;
    missing.insert(attempt.missing_ranks.begin(), attempt.missing_ranks.end());
    result.problems.push_back(fmt::format("{} of {} left no log{}", rank_numbers(attempt.missing_ranks),
                                          attempt.size(), in_attempt(attempt)));
  }
  result.missing_ranks.assign(missing.begin(), missing.end());
}

// An upgrade changes dozens of libraries, so a reader gets them by package, in place of a finding for each.
void add_review(const Comparison& comparison, const std::string& format, Report& report) {
  if (format != "text" && format != "markdown") return;
  const auto is_mismatch = [](const Reported& finding) {
    return finding.code == Code::lock_mismatch && finding.is_error();
  };
  const size_t mismatches = std::erase_if(report.findings, is_mismatch);
  const std::string headline = base::count_of(mismatches, "library is", "libraries are") +
                               " new, or from another origin than in the lock";
  const std::string fix = kHowToAcceptMismatch;
  if (format == "markdown" && !comparison.differences.empty()) {
    report.more_markdown = "### Libraries against the lock\n\n" + review_markdown(comparison) + "\n";
    if (mismatches > 0) report.more_markdown += "`lock-mismatch`: " + headline + "; " + fix + ".\n\n";
  }
  if (format != "text" || mismatches == 0) return;
  Lines lines = {{"error[lock-mismatch]: ", headline, Style::error}};
  for (const std::string& text : review_lines(comparison)) lines.push_back(trace::indented_line("  " + text));
  lines.push_back({"  fix: ", fix, Style::fix});
  trace::append(lines, report.closing);
  report.closing = lines;
}

std::string verdict_of(const CheckResult& result, const std::string& standard) {
  std::string verdict =
      fmt::format("{}: {} against {}: {}", result.passed ? "passed" : "FAILED",
                  base::count_of(result.processes, "process", "processes"), standard, tally(result.findings));
  if (result.problems.empty()) return verdict;
  return verdict + (result.findings.empty() ? ", but" : ", and") + " the logs are not complete";
}

}  // namespace

bool check_run(const CheckOptions& options) {
  refuse_distrusted_policy(options.policy);
  Policies policies(options.policy);
  policies.of("");  // an unusable one is bad input, whatever the logs
  const auto lock = options.locked ? std::make_unique<LockGate>(lock_path(options.policy)) : nullptr;
  CheckResult result;
  Report report{.kind = Report::Kind::gate, .is_strict = options.strict, .notes = Report::Notes::redirects};
  try {
    const Strings paths = select_logs(options.log);
    // Under a plain preload, a run that left no log leaves no sign of that either.
    if (options.log.empty()) tell("judging the latest run that left a log: " + paths.front());
    Roster roster(paths, trace::Depth::events, [&](const Participant& process, const std::string& path) {
      const policy::Policy& policy = policies.of(process.prefix);
      return (lock && !is_generated_code(path)) || policy::names_library(policy.rules, base::base_name(path));
    });
    judge_all(roster, policies, lock.get(), result);
    for (const Participant& process : roster.processes) report.cases.push_back({process.who});
    // Only a directory claims to be a whole job.
    if (base::is_directory(options.log)) require_every_rank(roster, result);
  } catch (const NoLogs& error) {
    result.problems.emplace_back(error.what());
  }
  result.problems = result.problems + failed_reads();
  result.processes = report.cases.size();
  result.passed = result.problems.empty() &&
                  (result.findings.empty() || !fails_the_gate(result.findings[0], options.strict));
  report.findings = result.findings;
  report.closing = prose(result.problems);
  for (const std::string& problem : result.problems)
    report.cases.push_back({"the guard left a readable log", problem});
  report.verdict = verdict_of(result, lock ? policies.names() + " and the lock" : policies.names());
  if (result.lock) add_review(*result.lock, options.format, report);
  report.json = trace::to_json(result);
  print_report(report, options.format);
  return result.passed;
}

}  // namespace torchguard::tool
