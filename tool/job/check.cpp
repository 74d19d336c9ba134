#include <mutex>

#include "tool/process/objections.hpp"
#include "tool/cli/commands.hpp"
#include "tool/report/gate.hpp"
#include "tool/world/guard_environment.hpp"
#include "tool/process/select.hpp"
#include "tool/job/summary.hpp"
#include "tool/launch/terminal.hpp"
#include "tool/diagnose/checks.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::cli {
namespace {

struct CheckOptions {
  PolicyChoice policy;
  std::string log;
  std::string format;
  bool strict = false;
};

struct Gate {
  bool passed = true;
  size_t processes = 0;
  std::vector<SharedFinding> findings;
  base::Strings problems;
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
    base::Strings files;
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

Judged judge(const trace::Log& log, const policy::Policy& policy, bool strict) {
  Judged judged{log.who(), diagnose::all_findings(log, {.ignores = std::vector<trace::Ignore>()}), ""};
  if (const std::string thinned = thinning_of(log); !thinned.empty())
    tell("note: " + log.who() + ": " + thinned);
  for (trace::Finding& finding : judged.findings) {
    // A run in warn mode goes on past a broken rule; the gate does not.
    const bool breaks_a_rule = finding.code == trace::Code::policy_violation ||
                               (finding.code == trace::Code::wrong_library && finding.event != 0 &&
                                log.load(finding.event) == nullptr);
    if (breaks_a_rule && !finding.is_note()) finding.severity = trace::Severity::error;
  }
  for (trace::Finding& finding : breaches(log, policy))
    diagnose::add_finding(judged.findings, std::move(finding));
  for (trace::Finding& finding : judged.findings)
    trace::apply_ignores(policy.file.empty() ? log.policy.ignore : policy.ignores, finding);
  diagnose::sort_by_severity(judged.findings);
  judged.fails = !judged.findings.empty() && fails_the_gate(judged.findings[0], strict);
  return judged;
}

int check(const CheckOptions& options) {
  refuse_distrusted_policy(options.policy);
  Policies policies(options.policy);
  policies.of("");  // an unusable one is bad input, whatever the logs
  Gate gate;
  std::vector<Judged> cases;
  try {
    const base::Strings paths = select_logs(options.log);
    // Under a plain preload, a run that left no log leaves no sign of that either.
    if (options.log.empty()) tell("judging the latest run that left a log: " + paths.front());
    cases = map_logs(
        paths, trace::Depth::events,
        [&](const trace::Log& log) { return judge(log, policies.of(log.process.prefix), options.strict); },
        &gate.problems);
  } catch (const NoLogs& error) {
    gate.problems.emplace_back(error.what());
  }
  gate.processes = cases.size();
  Explanation merged;
  for (const Judged& judged : cases) {
    for (const trace::Finding& finding : judged.findings) merged.add(finding, judged.name);
  }
  merged.sort();
  gate.passed = gate.problems.empty() &&
                std::none_of(cases.begin(), cases.end(), [](const Judged& judged) { return judged.fails; });
  gate.findings = std::move(merged.findings);
  for (const std::string& problem : gate.problems)
    cases.push_back({"the guard left a readable log", {}, problem, true});

  if (options.format != "text") {
    print(options.format == "junit" ? junit(cases) : trace::to_json(gate));
    return gate.passed ? kFine : kFound;
  }
  for (const SharedFinding& finding : gate.findings) {
    if (finding.is_note() && finding.code != trace::Code::redirected) continue;
    print_finding(finding);
    if (gate.processes > 1 && !finding.is_note()) print(line("  in: {}", base::list_some(finding.processes)));
  }
  for (const std::string& problem : gate.problems) print(line("{}", problem));
  print(line("{}: {} against {}: {}", gate.passed ? "passed" : "FAILED",
             base::count_of(gate.processes, "process", "processes"), policies.names(), tally(gate.findings)));
  return gate.passed ? kFine : kFound;
}

}  // namespace

Command check_command() {
  return make_command("check", "Judge logs against a policy, as a CI gate", check, [](CheckOptions& o) {
    return OptionList{format_option(o.format, {"text", "json", "junit"}), policy_option(o.policy),
                      profile_option(o.policy), strict_option(o.strict), log_option(o.log)};
  });
}

}  // namespace torchguard::cli
