#include "tool/doctor/diagnosis.hpp"

#include <array>
#include "tool/apply/hook.hpp"
#include "tool/launch/terminal.hpp"
#include "tool/process/death.hpp"

namespace torchguard::cli {
namespace {

bool has_alarm(const std::vector<trace::Finding>& findings) {
  return !std::all_of(findings.begin(), findings.end(), std::mem_fn(&trace::Finding::is_note));
}

void print_indented(const std::string& text) {
  for (const std::string& part : base::split(base::trim(text), "\n"))
    print(part.empty() ? "\n" : line("    {}", part));
}

void print_imports(const std::vector<ImportResult>& imports) {
  for (const ImportResult& result : imports) {
    if (result.ok)
      print(line("ok:     {}{}  {}", result.module, result.version.empty() ? "" : " " + result.version,
                 result.file));
    if (!result.ok) print(line("FAILED: import {}", result.module));
    for (const std::string& warning : result.warnings)
      print(line("  warned: {}", base::replace_all(warning, "\n", " ").substr(0, 300)));
    for (const std::string& text : base::split(result.error, "\n")) print(line("  | {}", text));
  }
}

// An exception that speaks of nothing native, in a run where every load worked, is Python's own.
bool is_pythons_own(const Trial& trial) {
  const std::string error = base::lower_case(trial.last_error());
  const auto is_quoted = [&](const char* word) { return base::contains(error, word); };
  constexpr std::array kNativeWords = {".so", "symbol", "librar", "signal", "dlopen", "regist"};
  return !trial.exception.empty() && std::none_of(kNativeWords.begin(), kNativeWords.end(), is_quoted);
}

std::string conclusion_without_cure(const Diagnosis& diagnosis, const Trial& first) {
  if (diagnosis.findings.size() == 1 && diagnosis.findings[0].code == trace::Code::crash &&
      diagnosis.findings[0].fixes.empty())
    return "No failed load, look-up or symbol clash is on the way to this crash.";
  if (has_alarm(diagnosis.findings))
    return "Nothing that can be tried without changing the system cured it; see above.";
  if (first.timed_out) return "Nothing had gone wrong with its libraries by then.";
  if (is_pythons_own(first)) return "This failure is not the loader's: no library failed to load.";
  return "No failed load, look-up or clash explains this, so torchguard cannot tell what does.";
}

void print_cure(const Diagnosis& diagnosis, const Cure& cure, bool has_worked, const std::string& subject) {
  print(has_worked ? line("The {} works, and this removes the finding:", subject)
                   : line("This made the {} work:", subject));
  std::string rules;
  for (const trace::Fix& fix : cure) {
    print(line("  {}", fix.text));
    rules += fix.policy;
  }
  if (rules.empty() || diagnosis.saving) return;
  print("Run under the guard, with these lines in torchguard.toml after `version = 1`:\n");
  print_indented(rules);
}

void print_saving(const Saving& saving) {
  if (!saving.saved) return print(line("Nothing was saved: {}", saving.why_not));
  print(saving.added.empty() ? line("{} has it already.", saving.file) : line("Saved in {}:", saving.file));
  print_indented(saving.added);
  print(saving.enabled ? "The guard is now enabled in this environment, and it works with no variable.\n"
                       : "It works with that file.\n");
  if (!saving.undo.empty()) print(line("To undo: {}", base::join(saving.undo, "; ")));
}

}  // namespace

Diagnosis diagnosis_of(const TrialSetup& setup, const Trial& first, const FixTrials& trials) {
  Diagnosis diagnosis{.healthy = first.ok && !has_alarm(trials.findings()),
                      .python = setup.python,
                      .imports = first.steps.imports,
                      .findings = trials.findings(),
                      .libraries = first.libraries,
                      .command = setup.command,
                      .ending = first.ending};
  for (const trace::Fix& fix : trials.cure()) diagnosis.cure.push_back(fix.text);
  if (!setup.python.empty()) diagnosis.enabled = enabled_text(setup.python);
  if (trials.is_erratic())
    diagnosis.notes.emplace_back("it worked when it was run again unchanged, so no fix could be proved");
  const auto has_stack = [](const trace::Finding& finding) { return !finding.stack.empty(); };
  if (diagnose::is_crash_signal(first.signal) && !first.was_traced &&
      std::none_of(diagnosis.findings.begin(), diagnosis.findings.end(), has_stack))
    diagnosis.notes.emplace_back(
        "without ptrace there is no backtrace of a crash before main, or under a handler of the program's");
  return diagnosis;
}

void print_diagnosis(const Diagnosis& diagnosis, const Trial& first, const Cure& cure) {
  const std::string subject = diagnosis.command.empty() ? "import" : "command";
  if (!diagnosis.python.empty())
    print(line("python: {}", diagnosis.python) + line("guard enabled there: {}", diagnosis.enabled));
  print_imports(diagnosis.imports);
  if (!diagnosis.command.empty())
    print(line("{} {}", first.ok ? "ok:    " : "FAILED:", base::shell_words(diagnosis.command)));
  if (!diagnosis.command.empty() && !first.ok) print(line("  | {}", first.last_error()));
  for (const trace::Finding& finding : diagnosis.findings) {
    print("\n");
    print_finding(finding);
  }
  if (!first.ok || !diagnosis.findings.empty()) print("\n");
  for (const std::string& note : diagnosis.notes) print(line("note: {}", note));
  if (!cure.empty()) {
    print_cure(diagnosis, cure, first.ok, subject);
  } else if (first.ok) {
    print(line("{}: {} loaded.",
               diagnosis.healthy ? "Healthy" : "The " + subject + " works, with the warnings above",
               base::count_of(diagnosis.libraries, "library", "libraries")));
  } else {
    print(line("{}", conclusion_without_cure(diagnosis, first)));
  }
  if (diagnosis.saving) print_saving(*diagnosis.saving);
  if (!diagnosis.python.empty() && !diagnosis.saving)
    print(line("To check the libraries that this did not load: {}",
               base::shell_words({"torchguard", "scan", "--python", diagnosis.python})));
}

}  // namespace torchguard::cli
