#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/logged_faults.hpp"
#include "tool/job/commands.hpp"
#include "tool/job/summary.hpp"
#include "tool/launch/terminal.hpp"
#include "tool/launch/unread.hpp"
#include "tool/process/select.hpp"

namespace torchguard::tool {
namespace {

struct Gate {
  bool passed = true;
  size_t processes = 0;
  std::vector<Reported> findings;
  Strings problems;
  TORCHGUARD_FIELDS(passed, processes, findings, problems)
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
Faults judge(Process process, const policy::Policy& policy) {
  const trace::Log& log = process.log;
  if (const std::string thinned = thinning_of(log); !thinned.empty())
    tell("note: " + log.who() + ": " + thinned);
  const std::vector<trace::Ignore>& ignores = policy.file.empty() ? log.policy.ignore : policy.ignores;
  Faults faults = faults_of(process, {.known = kEnforced, .ignores = &ignores});
  for (Fault& fault : breaches(process, policy)) {
    apply_ignores(ignores, fault);
    add_fault(faults, std::move(fault));
  }
  for (Fault& fault : faults) fault.processes = {log.who()};
  return faults;
}

}  // namespace

bool check_run(const CheckOptions& options) {
  refuse_distrusted_policy(options.policy);
  Policies policies(options.policy);
  policies.of("");  // an unusable one is bad input, whatever the logs
  Gate gate;
  Report report{
      .layout = Report::Layout::gate, .is_strict = options.strict, .notes = Report::Notes::redirects};
  Faults faults;
  try {
    const Strings paths = select_logs(options.log);
    // Under a plain preload, a run that left no log leaves no sign of that either.
    if (options.log.empty()) tell("judging the latest run that left a log: " + paths.front());
    const auto disk = std::make_shared<Disk>();
    const auto judged = [&](const trace::Log& log) {
      return std::pair(log.who(), judge(Process(log, disk), policies.of(log.process.prefix)));
    };
    for (auto& [who, found] : map_logs(paths, trace::Depth::events, judged, &gate.problems)) {
      report.cases.push_back({who});
      add_faults(faults, std::move(found));
    }
  } catch (const NoLogs& error) {
    gate.problems.emplace_back(error.what());
  }
  gate.problems = gate.problems + failed_reads();
  sort_by_severity(faults);
  gate.processes = report.cases.size();
  gate.passed = gate.problems.empty() && (faults.empty() || !fails_the_gate(faults[0], options.strict));
  report.findings = gate.findings = reported(faults);
  report.closing = gate.problems;
  for (const std::string& problem : gate.problems)
    report.cases.push_back({"the guard left a readable log", problem});
  report.verdict = fmt::format("{}: {} against {}: {}", gate.passed ? "passed" : "FAILED",
                               base::count_of(gate.processes, "process", "processes"), policies.names(),
                               tally(gate.findings));
  report.json = trace::to_json(gate);
  print_report(report, options.format);
  return gate.passed;
}

}  // namespace torchguard::tool
