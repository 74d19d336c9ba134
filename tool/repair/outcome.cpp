#include "tool/repair/outcome.hpp"

#include "tool/launch/terminal.hpp"
#include "trace/json.hpp"

namespace torchguard::tool {
namespace {

struct RepairJson {
  std::vector<Reported> findings;
  std::vector<trace::Fix> plan;
  std::vector<Rejection> rejected;
  bool repaired = false;
  bool applied = false;
  Strings changes;
  Strings notes;
  std::string verdict;
  TORCHGUARD_FIELDS(findings, plan, rejected, repaired, applied, changes, notes, verdict)
};

std::string verdict_of(const Plan& plan, const RepairOutcome& outcome) {
  if (outcome.was_applied)
    return plan.failing.empty() ? "Repaired, and proved in the real environment."
                                : "The plan was applied and proved, but a fault remains.";
  if (!plan.steps.empty()) return "Nothing has changed: " + outcome.why_not + ".";
  if (plan.failing.empty()) return "Nothing is wrong.";
  return plan.faults.empty() ? "No library is at fault, so no install is a cure. Nothing has changed."
                             : "No cure was found. Nothing has changed.";
}

}  // namespace

Strings plan_lines(const Plan& plan) {
  Strings lines = {"Faults:"};
  for (const Fault& fault : plan.faults) {
    if (find_fault(plan.remaining, fault) == nullptr) lines.push_back("  " + fault.summary);
  }
  lines.emplace_back("Plan, proved in a rehearsal:");
  uint64_t bytes = 0;
  for (const PlanStep& step : plan.steps) {
    bytes += step.bytes;
    for (const std::string& change : step.changes) lines.push_back("  " + change);
    lines.push_back((step.is_setting() ? "  " : "    by hand: ") + fix_of(step.cure).text);
  }
  const auto runs_installer = [](const PlanStep& step) { return !step.is_setting() && step.wheels.empty(); };
  if (std::ranges::any_of(plan.steps, runs_installer)) {
    lines.emplace_back(
        "The rehearsal has fetched these. The installer will run again, and download only what its cache "
        "lacks.");
  } else if (bytes > 0) {
    lines.push_back(fmt::format(
        "The rehearsal has fetched these ({:.1f} MB unpacked), and no other package will be downloaded.",
        static_cast<double>(bytes) / 1e6));
  }
  return lines;
}

Report report_of(const Plan& plan, const RepairOutcome& outcome) {
  RepairJson json{reported(plan.faults), {}, plan.rejected, outcome.was_applied && plan.failing.empty(),
                  outcome.was_applied,   {}, plan.notes,    verdict_of(plan, outcome)};
  for (PlanStep step : plan.steps) {
    step.cure.proof = Proof::cured;
    json.plan.push_back(fix_of(step.cure));
    json.changes = json.changes + step.changes;
  }
  Report report{
      .title = "repair",
      .layout = Report::Layout::story,
      .verdict = json.verdict,
      .findings = reported(plan.remaining),
      .cases = {{"repair",
                 json.repaired || (plan.steps.empty() && plan.failing.empty()) ? "" : json.verdict}},
      .json = trace::to_json(json)};
  Strings& lines = report.closing;
  for (const std::string& failing : plan.failing) report.rows.push_back({"FAILED", failing});
  if (!plan.failing.empty() && !plan.rejected.empty()) {
    lines = {"", "Considered:"};
    for (const Rejection& rejection : plan.rejected)
      lines.push_back("  " + rejection.candidate + ": " + rejection.reason);
  }
  if (!plan.steps.empty() && !outcome.was_shown) lines = lines + plan_lines(plan);
  for (const Saving& saving : outcome.savings)
    lines = lines + Strings{"Saved in " + saving.file + ":"} + base::split(base::trim(saving.added), "\n");
  for (const std::string& note : plan.notes) lines.push_back("note: " + note);
  lines.push_back(json.verdict);
  if (outcome.was_applied)
    lines.push_back("To take it back: " +
                    base::shell_words({"torchguard", "repair", "--undo", "--python", outcome.python}));
  return report;
}

}  // namespace torchguard::tool
