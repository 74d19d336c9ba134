#include "tool/doctor/diagnosis.hpp"

#include "tool/apply/hook.hpp"
#include "tool/launch/unread.hpp"
#include "tool/scan/scan.hpp"

namespace torchguard::tool {
namespace {

bool has_alarm(const auto& findings) {
  return std::ranges::any_of(findings, [](const auto& finding) { return !finding.is_note(); });
}

Strings indented(const std::string& text) {
  Strings lines = base::split(base::trim(text), "\n");
  for (std::string& each : lines) each.insert(0, each.empty() ? 0 : 4, ' ');
  return lines;
}

std::vector<trace::Detail> opening_rows(const Diagnosis& diagnosis, const Trial& first) {
  std::vector<trace::Detail> rows;
  if (!diagnosis.python.empty())
    rows = {{"python", diagnosis.python}, {"", "guard enabled there: " + diagnosis.enabled}};
  for (const ImportResult& result : diagnosis.imports) {
    rows.push_back(result.ok ? trace::Detail{"ok", result.module +
                                                       (result.version.empty() ? "" : " " + result.version) +
                                                       "  " + result.file}
                             : trace::Detail{"FAILED", "import " + result.module});
    for (const std::string& warning : result.warnings)
      rows.push_back({"", "  warned: " + base::replace_all(warning, "\n", " ").substr(0, 300)});
    for (const std::string& text : base::split(result.error, "\n")) rows.push_back({"", "  | " + text});
  }
  if (diagnosis.command.empty()) return rows;
  rows.push_back({first.ok ? "ok" : "FAILED", base::shell_words(diagnosis.command)});
  if (first.ok) return rows;
  for (const std::string& text :
       first.exception.empty() ? Strings{first.ending} : exception_lines(first.exception))
    rows.push_back({"", "  | " + text});
  return rows;
}

// An exception that speaks of nothing native, in a run where every library that was there loaded, is Python's
// own.
bool is_pythons_own(const Trial& trial) {
  const std::string error = base::lower_case(base::join(exception_lines(trial.exception), "\n"));
  const auto is_quoted = [&](const char* word) { return base::contains(error, word); };
  constexpr std::array kNativeWords = {".so", "symbol", "librar", "signal", "dlopen", "regist"};
  return !trial.exception.empty() && !trial.has_failed_loads && std::ranges::none_of(kNativeWords, is_quoted);
}

std::string conclusion(const Diagnosis& diagnosis, const Trial& first) {
  const std::string subject = diagnosis.command.empty() ? "import" : "command";
  if (!diagnosis.cure.empty())
    return first.ok ? "The " + subject + " works, and this removes the finding:"
                    : "This made the " + subject + " work:";
  if (first.ok)
    return (diagnosis.healthy ? "Healthy" : "The " + subject + " works, with the warnings above") + ": " +
           base::count_of(diagnosis.libraries, "library", "libraries") + " loaded.";
  if (diagnosis.findings.size() == 1 && diagnosis.findings[0].code == Code::crash &&
      diagnosis.findings[0].fixes.empty())
    return "No failed load, look-up or symbol clash is on the way to this crash.";
  if (has_alarm(diagnosis.findings))
    return "Nothing that can be tried without changing the system cured it; see above.";
  if (first.timed_out) return "Nothing had gone wrong with its libraries by then.";
  if (is_pythons_own(first)) return "This failure is not the loader's: no library failed to load.";
  return "No failed load, look-up or clash explains this, so torchguard cannot tell what does.";
}

Strings saving_lines(const Saving& saving) {
  if (!saving.saved) return {"Nothing was saved: " + saving.why_not};
  Strings lines =
      Strings{saving.added.empty() ? saving.file + " has it already." : "Saved in " + saving.file + ":"} +
      indented(saving.added);
  lines.emplace_back(
      saving.enabled         ? "The guard is now enabled in this environment, and it works with no variable."
      : saving.must_be_named ? "It works only when that file is named: " +
                                   base::shell_words({"torchguard", "run", "--policy", saving.file}) +
                                   " -- COMMAND, or TORCHGUARD_POLICY."
                             : "It works with that file.");
  if (!saving.undo.empty()) lines.push_back("To undo: " + base::join(saving.undo, "; "));
  return lines;
}

}  // namespace

Diagnosis diagnosis_of(const TrialSetup& setup, const Trial& first, const CureTrials& trials) {
  Diagnosis diagnosis{.healthy = first.ok && failed_reads().empty() && !has_alarm(trials.faults()),
                      .python = setup.python,
                      .imports = first.imports,
                      .findings = reported(trials.faults()),
                      .libraries = first.libraries,
                      .command = setup.command,
                      .ending = first.ending};
  for (const Cure& cure : trials.cure()) diagnosis.cure.push_back(fix_of(cure).text);
  if (!setup.python.empty()) diagnosis.enabled = enabled_text(setup.python);
  diagnosis.notes = failed_reads();
  if (first.left_running > 0)
    diagnosis.notes.push_back("it left " + base::count_of(first.left_running, "process", "processes") +
                              " running, which doctor has ended");
  if (trials.is_erratic())
    diagnosis.notes.emplace_back("it worked when it was run again unchanged, so no fix could be proved");
  const auto has_stack = [](const trace::Finding& finding) { return !finding.stack.empty(); };
  if (is_crash_signal(first.signal) && !first.was_traced &&
      std::ranges::none_of(diagnosis.findings, has_stack))
    diagnosis.notes.emplace_back(
        "without ptrace there is no backtrace of a crash before main, or under a handler of the program's");
  return diagnosis;
}

Report report_of(const Diagnosis& diagnosis, const Trial& first, const CureTrials& trials) {
  const Cures& cure = trials.cure();
  Report report{
      .title = "doctor",
      .layout = Report::Layout::story,
      .verdict = has_error(diagnosis.findings) ? diagnosis.findings[0].summary : conclusion(diagnosis, first),
      .rows = opening_rows(diagnosis, first),
      .findings = diagnosis.findings,
      .cases = {{diagnosis.command.empty() ? "import" : base::shell_words(diagnosis.command),
                 first.ok ? "" : first.last_error()}},
      .json = trace::to_json(diagnosis)};
  Strings& lines = report.closing;
  if (!first.ok || !diagnosis.findings.empty()) lines.emplace_back();
  for (const std::string& note : diagnosis.notes) lines.push_back("note: " + note);
  lines.push_back(conclusion(diagnosis, first));
  for (const std::string& text : diagnosis.cure) lines.push_back("  " + text);
  const std::string rules = fix_of(whole_of(cure)).policy;
  if (diagnosis.saving) lines = lines + saving_lines(*diagnosis.saving);
  if (!diagnosis.saving && !rules.empty())
    lines = lines + Strings{"Run under the guard, with these lines in torchguard.toml after `version = 1`:"} +
            indented(rules);
  if (!first.ok && cure.empty() && !diagnosis.python.empty() && is_for_repair(trials.faults())) {
    Strings words = {"torchguard", "repair", "--python", diagnosis.python};
    for (const ImportResult& result : diagnosis.imports) words.push_back(result.module);
    lines.push_back(
        "To find the releases that work, and install them: " +
        base::shell_words(diagnosis.command.empty() ? words : words + Strings{"--"} + diagnosis.command));
  }
  if (!diagnosis.saving && !diagnosis.python.empty())
    lines.push_back("To check the libraries that this did not load: " +
                    base::shell_words({"torchguard", "scan", "--python", diagnosis.python}));
  return report;
}

}  // namespace torchguard::tool
