#include "tool/repair/outcome.hpp"

#include "tool/common/terminal.hpp"
#include "trace/finding_text.hpp"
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

std::string why_no_plan(const FixPlan& plan) {
  if (!plan.obstacle.empty()) return "The search was cut short: " + plan.obstacle + ".";
  if (plan.is_flaky)
    return "The command worked when it was run again unchanged, so a trial could not show that a fix works.";
  if (!plan.not_allowed.empty()) {
    const std::string& name = plan.not_allowed[0];
    return "No other " + name +
           " was tried, since its source is in doubt. If your installer's is the same project, give "
           "--allow " +
           base::shell_quote(name) + ".";
  }
  if (plan.tried > 0) return "No fix was found.";
  if (std::ranges::all_of(plan.faults, &Fault::is_note))
    return "No installed package or library is at fault, so there is nothing to repair.";
  if (plan.rejected.empty()) return "No install or setting can fix this; the finding says what can.";
  return "There was no candidate to try.";
}

std::string verdict_on_what_works(const RepairOutcome& outcome) {
  if (outcome.scan_errors.empty() && outcome.subject.empty())
    return "A scan finds nothing to repair. If an import fails all the same, name its module.";
  if (outcome.scan_errors.empty()) return "Nothing is wrong.";
  const std::string errors = base::count_of(outcome.scan_errors.size(), "error");
  if (outcome.subject.empty())
    return "A scan has " + errors + " that no import shows, so there is nothing to try a fix on.";
  return "This works: " + outcome.subject + ". A scan of the whole environment has " + errors + ".";
}

std::string verdict_of(const FixPlan& plan, const RepairOutcome& outcome) {
  if (outcome.was_applied && !plan.failing.empty())
    return "The plan was applied, and fixes what it was for, but another fault remains.";
  if (outcome.was_applied && outcome.has_stand_in)
    return "Repaired: the command's imports work in the real environment. The command itself was not run "
           "again.";
  if (outcome.was_applied) return "Repaired: it works in the real environment.";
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
Strings file_lines(const FixPlan& plan) {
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

Lines lines_of_step(const PlanStep& step) {
  if (step.is_setting()) return trace::fix_lines(record_of(step.fix), "  ");
  Strings changes;
  for (const PackageChange& change : step.packages) changes.push_back("  " + change.text());
  for (const SetAside& entry : step.fix.all<SetAside>()) changes.push_back("  move " + entry.path + " aside");
  for (const RunCommand& script : step.link_scripts)
    changes.push_back("  run its script " + script.words.back());
  Lines lines = prose(changes);
  lines.push_back({"    by hand: ", record_of(step.fix).text, Style::verbatim});
  return lines;
}

RepairJson json_of(const FixPlan& plan, const RepairOutcome& outcome) {
  Faults met = plan.faults;
  if (outcome.subject.empty()) add_faults(met, outcome.scan_errors);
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
  return json;
}

Lines closing_lines(const FixPlan& plan, const RepairOutcome& outcome, const Strings& notes) {
  Lines lines;
  if (!plan.failing.empty() && !plan.rejected.empty()) {
    lines = prose({"Considered:"});
    for (const Rejection& rejection : plan.rejected)
      lines.push_back({"  ", rejection.candidate + ": " + rejection.reason});
  }
  if (!plan.steps.empty() && !outcome.was_shown) trace::append(lines, plan_lines(plan));
  for (const std::string& note : notes) lines.push_back({"note: ", note});
  return lines;
}

Strings next_steps(const FixPlan& plan, const RepairOutcome& outcome) {
  if (outcome.was_applied)
    return {"To take it back: " +
            base::shell_words({"torchguard", "repair", "--undo", "--python", outcome.python})};
  if (!outcome.how_to_apply.empty())
    return {"To apply the plan, run this again " + outcome.how_to_apply + "."};
  if (!outcome.subject.empty() && !outcome.scan_errors.empty())
    return {"To see the scan's errors: " +
            base::shell_words({"torchguard", "scan", "--python", outcome.python})};
  if (!plan.failing.empty() && std::ranges::all_of(plan.remaining, &Fault::is_note))
    return {"To see the whole error, run `torchguard doctor` on the same modules or command."};
  return {};
}

}  // namespace

int RepairOutcome::exit_status(const FixPlan& plan) const {
  if (is_refused || (!plan.failing.empty() && !plan.obstacle.empty())) return 2;
  const bool has_error = !plan.failing.empty() || (subject.empty() && !scan_errors.empty());
  return has_error || (!plan.steps.empty() && !was_applied) ? 1 : 0;
}

Lines plan_lines(const FixPlan& plan) {
  Lines lines = prose({"Faults:"});
  for (const Fault& fault : plan.faults) {
    if (!fault.is_note() && find_fault(plan.remaining, fault) == nullptr)
      lines.push_back({"  ", fault.summary});
  }
  lines.push_back(
      {"", plan.is_tried ? "Plan (tried: it works):" : "Plan (simulated, and not tried):", Style::fix});
  uint64_t bytes = 0;
  for (const PlanStep& step : plan.steps) {
    bytes += step.bytes;
    trace::append(lines, lines_of_step(step));
  }
  const Strings files = file_lines(plan);
  if (!files.empty()) lines.push_back({"", "It also writes:"});
  for (const std::string& text : files) lines.push_back(trace::indented_line(text, Style::entry));
  if (bytes > 0) {
    lines.push_back(
        {"", fmt::format("These were fetched for the trial ({:.1f} MB unpacked), and no other package "
                         "will be downloaded.",
                         static_cast<double>(bytes) / 1e6)});
  }
  return lines;
}

Report report_of(const FixPlan& plan, const RepairOutcome& outcome) {
  const RepairJson json = json_of(plan, outcome);
  Faults shown = plan.remaining;
  if (outcome.subject.empty()) add_faults(shown, outcome.scan_errors);
  Report report{.title = "repair",
                .kind = Report::Kind::trial,
                .verdict = json.verdict,
                .rows = {{"python", outcome.python_line}},
                .findings = reported(shown),
                .closing = closing_lines(plan, outcome, json.notes),
                .next_steps = next_steps(plan, outcome),
                .cases = {{"repair", outcome.exit_status(plan) == 0 ? "" : json.verdict}},
                .json = trace::to_json(json)};
  for (const std::string& failing : plan.failing) report.rows.push_back({"FAILED", failing});
  return report;
}

}  // namespace torchguard::tool
