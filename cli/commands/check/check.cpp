#include "cli/commands/check/breaches.hpp"
#include "cli/commands/commands.hpp"
#include "cli/launch/guard_environment.hpp"
#include "cli/logs/select.hpp"
#include "cli/logs/summary.hpp"
#include "cli/output.hpp"
#include "diagnose/diagnose.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::cli {
namespace {

struct CheckOptions {
  PolicyChoice policy;
  std::string log;
  std::string format;
};

// One test case of the gate: a process, or a log that is missing or unreadable.
struct Judged {
  std::string name;
  std::vector<trace::Finding> findings;
  std::string problem;

  std::string failure() const {
    return !problem.empty() || findings.empty() || !findings[0].is_error() ? problem : findings[0].summary;
  }
};

struct Gate {
  bool passed = true;
  size_t processes = 0;
  std::vector<SharedFinding> findings;
  base::Strings problems;
  TORCHGUARD_FIELDS(passed, processes, findings, problems)
};

Judged judge(const trace::Log& log, const policy::Policy& policy) {
  Judged judged{log.who(), diagnose::all_findings(log, false), ""};
  if (const std::string thinned = thinning_of(log); !thinned.empty())
    tell("note: " + log.who() + ": " + thinned);
  for (trace::Finding& finding : judged.findings) {
    // A run in warn mode goes on past a broken rule; the gate does not.
    const bool breaks_a_rule =
        finding.code == trace::Code::policy_violation || finding.code == trace::Code::wrong_library;
    if (breaks_a_rule && !finding.is_note()) finding.severity = trace::Severity::error;
  }
  for (trace::Finding& finding : breaches(log, policy))
    diagnose::add_finding(judged.findings, std::move(finding));
  diagnose::sort_by_severity(judged.findings);
  return judged;
}

std::string junit(const std::vector<Judged>& cases) {
  std::string body;
  size_t failures = 0;
  for (const Judged& judged : cases) {
    std::string text = judged.problem;
    for (const trace::Finding& finding : judged.findings) text += trace::finding_text(finding) + "\n";
    body += fmt::format(R"(    <testcase classname="torchguard" name="{}">)", markup_text(judged.name));
    if (!judged.failure().empty()) {
      ++failures;
      body += fmt::format(R"(<failure type="{}" message="{}">{}</failure>)",
                          judged.problem.empty() ? base::name_of(judged.findings[0].code) : "no-log",
                          markup_text(judged.failure()), markup_text(text));
    } else if (!text.empty()) {
      body += "<system-out>" + markup_text(text) + "</system-out>";
    }
    body += "</testcase>\n";
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"torchguard\" "
      "tests=\"{}\" failures=\"{}\" errors=\"0\">\n{}"
      "  </testsuite>\n</testsuites>\n",
      cases.size(), failures, body);
}

int check(const CheckOptions& options) {
  if (const policy::Discovered found = find_policy(options.policy); !found.distrust.empty()) {
    throw BadInput(found.file + " cannot be used, because " + found.distrust + "; name it with --policy");
  }
  const policy::Policy policy = usable_policy(options.policy);
  Gate gate;
  std::vector<Judged> cases;
  try {
    const base::Strings paths = select_logs(options.log);
    // Under a plain preload, a run that left no log leaves no sign of that either.
    if (options.log.empty()) tell("judging the latest run that left a log: " + paths.front());
    cases = map_logs(
        paths, trace::Depth::events, [&](const trace::Log& log) { return judge(log, policy); },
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
  gate.passed = gate.problems.empty() && !merged.has_error();
  gate.findings = std::move(merged.findings);
  for (const std::string& problem : gate.problems)
    cases.push_back({"the guard left a readable log", {}, problem});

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
             base::count_of(gate.processes, "process", "processes"),
             policy.file.empty() ? "the built-in presets" : policy.file, tally(gate.findings)));
  return gate.passed ? kFine : kFound;
}

}  // namespace

Command check_command() {
  return make_command("check", "Judge logs against a policy, as a CI gate", check, [](CheckOptions& o) {
    return OptionList{format_option(o.format, {"text", "json", "junit"}), policy_option(o.policy),
                      profile_option(o.policy), log_option(o.log)};
  });
}

}  // namespace torchguard::cli
