#include "tool/repair/outcome.hpp"

#include "tool/common/terminal.hpp"
#include "trace/json.hpp"

namespace torchguard::tool {
namespace {

struct RepairJson {
  std::string python;
  std::vector<Reported> findings;
  std::vector<trace::FixRecord> plan;
  std::vector<Rejection> rejected;
  bool repaired = false;
  bool applied = false;
  Strings changes;
  Strings files;  // outside packages
  Strings notes;
  std::string verdict;
  TORCHGUARD_FIELDS(python, findings, plan, rejected, repaired, applied, changes, files, notes, verdict)
};

std::string state_of_environment(const RepairOutcome& outcome) {
  if (outcome.changed_meanwhile.empty()) return "Nothing has changed";
  return "Nothing was applied, but something has changed " + base::list_some(outcome.changed_meanwhile) +
         " meanwhile";
}

std::string why_no_plan(const Plan& plan) {
  if (!plan.obstacle.empty()) return "The search was cut short: " + plan.obstacle + ".";
  if (plan.is_erratic)
    return "The command worked when it was run again unchanged, so no fix could be proved.";
  if (!plan.not_allowed.empty()) {
    const std::string& name = plan.not_allowed[0];
    return "No other " + name +
           " was tried, since its source is in doubt. If your installer's is the same project, give "
           "--allow " +
           base::shell_quote(name) + ".";
  }
  if (plan.tried > 0) return "No fix was found.";
  if (std::ranges::all_of(plan.faults, &Fault::is_note))
    return "No library is at fault, so no install is a fix.";
  return plan.rejected.empty() ? "No install or setting can fix this; see the fixes above."
                               : "There was no candidate to try.";
}

std::string verdict_on_what_works(const RepairOutcome& outcome) {
  if (outcome.scan_errors.empty()) return "Nothing is wrong.";
  const std::string errors = base::count_of(outcome.scan_errors.size(), "error");
  if (outcome.subject.empty())
    return "A scan has " + errors + " that no import shows, so there is nothing to prove a fix by.";
  return "This works: " + outcome.subject + ". A scan of the whole environment has " + errors + ".";
}

std::string verdict_of(const Plan& plan, const RepairOutcome& outcome) {
  if (outcome.was_applied && !plan.failing.empty())
    return "The plan was applied and proved, but a fault remains.";
  if (outcome.was_applied && outcome.has_stand_in)
    return "Repaired: the command's imports work in the real environment. The command itself was not run "
           "again.";
  if (outcome.was_applied) return "Repaired, and proved in the real environment.";
  if (!plan.steps.empty()) return state_of_environment(outcome) + ": " + outcome.why_not + ".";
  if (plan.failing.empty()) return verdict_on_what_works(outcome);
  return why_no_plan(plan) + " " + state_of_environment(outcome) + ".";
}

// The lines that one text has and the other lacks.
Strings lines_only_in(const std::string& text, const std::string& other, const char* mark) {
  Strings lines;
  Strings others = base::split(other, "\n");
  for (const std::string& each : base::split(text, "\n")) {
    const auto same = std::ranges::find(others, each);
    if (same != others.end()) {
      others.erase(same);
    } else if (!base::trim(each).empty()) {
      lines.push_back(mark + base::trim(each));
    }
  }
  return lines;
}

// Those that are given as text: a project's, the policy and the hook.
Strings file_lines(const Plan& plan) {
  Strings lines;
  for (const auto& [path, edit] : plan.edits) {
    if (edit.kind != Edit::Kind::text || (plan.hook && plan.hook->edits.contains(path))) continue;
    lines.push_back("  " + path + ":");
    if (path.ends_with(".lock")) {
      for (const PlanStep& step : plan.steps) {
        for (const PackageChange& change : step.locked) lines.push_back("    " + change.text());
      }
    } else {
      const std::string before = edit.based_on.value_or("");
      lines =
          lines + lines_only_in(before, edit.value, "    - ") + lines_only_in(edit.value, before, "    + ");
    }
  }
  if (plan.hook && !plan.hook->edits.empty())
    lines.push_back("  " + plan.hook->file + " and its package, which guard every start of this Python");
  return lines;
}

}  // namespace

int RepairOutcome::exit_status(const Plan& plan) const {
  if (is_refused || (!plan.failing.empty() && !plan.obstacle.empty())) return 2;
  const bool has_error = !plan.failing.empty() || (subject.empty() && !scan_errors.empty());
  return has_error || (!plan.steps.empty() && !was_applied) ? 1 : 0;
}

Strings plan_lines(const Plan& plan) {
  Strings lines = {"Faults:"};
  for (const Fault& fault : plan.faults) {
    if (!fault.is_note() && find_fault(plan.remaining, fault) == nullptr)
      lines.push_back("  " + fault.summary);
  }
  lines.emplace_back(plan.is_tried ? "Plan, proved in a rehearsal:"
                                   : "Plan, checked on paper and not tried:");
  uint64_t bytes = 0;
  for (const PlanStep& step : plan.steps) {
    bytes += step.bytes;
    for (const PackageChange& change : step.packages) lines.push_back("  " + change.text());
    for (const SetAside& entry : step.fix.all<SetAside>()) lines.push_back("  move " + entry.path + " aside");
    for (const RunCommand& script : step.link_scripts)
      lines.push_back("  run its script " + script.words.back());
    lines.push_back((step.is_setting() ? "  " : "    by hand: ") + record_of(step.fix).text);
  }
  if (const Strings files = file_lines(plan); !files.empty())
    lines = lines + Strings{"It also writes:"} + files;
  if (bytes > 0) {
    lines.push_back(fmt::format(
        "The rehearsal has fetched these ({:.1f} MB unpacked), and no other package will be downloaded.",
        static_cast<double>(bytes) / 1e6));
  }
  return lines;
}

Report report_of(const Plan& plan, const RepairOutcome& outcome) {
  Faults met = plan.faults, shown = plan.remaining;
  if (outcome.subject.empty()) {
    add_faults(met, outcome.scan_errors);
    add_faults(shown, outcome.scan_errors);
  }
  RepairJson json{.python = outcome.python,
                  .findings = reported(met),
                  .rejected = plan.rejected,
                  .repaired = outcome.was_applied && plan.failing.empty(),
                  .applied = outcome.was_applied,
                  .notes = plan.notes,
                  .verdict = verdict_of(plan, outcome)};
  if (!plan.obstacle.empty() && !plan.steps.empty())
    json.notes.push_back("the search was cut short: " + plan.obstacle);
  for (PlanStep step : plan.steps) {
    step.fix.trial = plan.is_tried || outcome.was_applied ? TrialResult::worked : TrialResult::not_tried;
    json.plan.push_back(record_of(step.fix));
    for (const PackageChange& change : step.packages) json.changes.push_back(change.text());
    for (const SetAside& entry : step.fix.all<SetAside>())
      json.changes.push_back(entry.path + " (moved aside)");
  }
  for (const auto& [path, edit] : plan.edits) {
    if (edit.kind == Edit::Kind::text || edit.is_cache) json.files.push_back(path);
  }
  Report report{.title = "repair",
                .layout = Report::Layout::story,
                .verdict = json.verdict,
                .rows = {{"python", outcome.python_line}},
                .findings = reported(shown),
                .cases = {{"repair", outcome.exit_status(plan) == 0 ? "" : json.verdict}},
                .json = trace::to_json(json)};
  Strings& lines = report.closing;
  for (const std::string& failing : plan.failing) report.rows.push_back({"FAILED", failing});
  if (!plan.failing.empty() && !plan.rejected.empty()) {
    lines = {"", "Considered:"};
    for (const Rejection& rejection : plan.rejected)
      lines.push_back("  " + rejection.candidate + ": " + rejection.reason);
  }
  if (!plan.steps.empty() && !outcome.was_shown) lines = lines + plan_lines(plan);
  for (const std::string& note : json.notes) lines.push_back("note: " + note);
  lines.push_back(json.verdict);
  if (outcome.was_applied)
    lines.push_back("To take it back: " +
                    base::shell_words({"torchguard", "repair", "--undo", "--python", outcome.python}));
  return report;
}

}  // namespace torchguard::tool
