#include "tool/doctor/diagnosis.hpp"

#include "tool/apply/hook.hpp"
#include "tool/common/read_failures.hpp"
#include "tool/diagnose/fixes/joint_install.hpp"
#include "tool/fix_search/fix_policy.hpp"
#include "tool/fix_search/keeping.hpp"
#include "tool/world/accelerators.hpp"
#include "tool/world/python.hpp"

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

std::string device_text(const DeviceResult& device) {
  return device.name + (device.driver.empty() ? "" : " with driver " + device.driver);
}

std::vector<trace::Detail> device_rows(const Diagnosis& diagnosis) {
  if (!diagnosis.device ||
      (!diagnosis.device->works && diagnosis.device->error.empty() && !diagnosis.command.empty()))
    return {};
  std::vector<trace::Detail> rows = {
      {diagnosis.device->works ? "ok" : "FAILED", "an operation on " + device_text(*diagnosis.device)}};
  for (const std::string& text : base::split(diagnosis.device->error, "\n"))
    rows.push_back({"", "  | " + text});
  return rows;
}

std::vector<trace::Detail> opening_rows(const Diagnosis& diagnosis, const std::string& python,
                                        const Trial& first) {
  std::vector<trace::Detail> rows;
  if (!diagnosis.python.empty())
    rows = {{"python", python}, {"", "guard enabled there: " + diagnosis.enabled}};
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

std::string where_healthy(const Diagnosis& diagnosis, const Trial& first) {
  if (diagnosis.device) return " on " + device_text(*diagnosis.device);
  return first.loaded_torch ? " on the CPU" : "";
}

void add_note_on_unused_device(const FirstRun& first, Diagnosis& diagnosis) {
  const std::string& python = first.target.python;
  if (!first.asked.ok || !first.asked.loaded_torch || diagnosis.device || python.empty() ||
      !objection_to_python(python).empty())
    return;
  const World world = World::of_python(python, first.target.variables());
  if (world.torch().cuda != 0) {
    diagnosis.notes.push_back(world.torch().label() +
                              " is for CUDA, and no GPU is visible here, so none was tried");
  } else if (!accelerators_for(world).gpus.empty()) {
    diagnosis.notes.push_back("this machine has a GPU, and " + world.torch().label() +
                              " was built without CUDA");
  }
}

std::string conclusion(const Diagnosis& diagnosis, const Trial& first) {
  const std::string subject = diagnosis.command.empty() ? "import" : "command";
  if (!diagnosis.cure.empty() && !diagnosis.stand_in.empty())
    return first.ok ? "The command works, and this removes the finding from its imports:"
                    : "This made the command's imports work; the command itself was not run again:";
  if (!diagnosis.cure.empty())
    return first.ok ? "The " + subject + " works, and this removes the finding:"
                    : "This made the " + subject + " work:";
  if (first.ok && diagnosis.device && !diagnosis.device->works)
    return "The command works, but torch cannot use " + device_text(*diagnosis.device) + ".";
  if (first.ok)
    return (diagnosis.healthy ? "Healthy" + where_healthy(diagnosis, first)
                              : "The " + subject + " works, with the warnings above") +
           ": " + base::count_of(diagnosis.libraries, "library", "libraries") + " loaded.";
  if (diagnosis.findings.size() == 1 && diagnosis.findings[0].code == Code::crash &&
      diagnosis.findings[0].fixes.empty())
    return "No failed load, look-up or symbol clash is on the way to this crash.";
  if (has_alarm(diagnosis.findings))
    return "Nothing that can be tried without changing the system fixed it; see above.";
  if (diagnosis.device && diagnosis.command.empty())
    return "The imports work, but torch cannot use " + device_text(*diagnosis.device) +
           ", and no file tells why.";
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

// What was examined, as the arguments of another command.
Strings arguments_again(const DoctorOptions& options, const Diagnosis& diagnosis) {
  const Strings python = diagnosis.python.empty() ? Strings() : Strings{"--python", diagnosis.python};
  if (diagnosis.command.empty())
    return python + (options.arguments.empty() ? Strings{"torch"} : options.arguments);
  return python + Strings{"--"} +
         (diagnosis.command.back() == "..." ? Strings{"COMMAND"} : diagnosis.command);
}

std::string next_step(const Diagnosis& diagnosis, const DoctorOptions& options, const FirstRun& first,
                      const Plan& plan) {
  const std::string& python = diagnosis.python;
  if (diagnosis.saving && diagnosis.saving->saved) return "";
  if (!diagnosis.saving && !plan.steps.empty() && can_be_saved(plan.in_force, first.target)) {
    const bool needs_a_file = python.empty() || !options.policy.file.empty();
    const Strings file = {"--policy", options.policy.file.empty() ? "torchguard.toml" : options.policy.file};
    return "To keep that: " +
           base::shell_words(Strings{"torchguard", "doctor", "--save"} + (needs_a_file ? file : Strings()) +
                             arguments_again(options, diagnosis));
  }
  if (python.empty()) return "";
  const bool is_unfixed = plan.steps.empty() || !plan.harm.empty();
  if (!first.asked.ok && is_unfixed && std::ranges::any_of(plan.faults, [](const Fault& fault) {
        return !fault.is_note() && fault.has_install();
      }))
    return "To find the releases that work, and install them: " +
           base::shell_words(Strings{"torchguard", "repair"} + arguments_again(options, diagnosis));
  return "To check the libraries that this did not load: " +
         base::shell_words({"torchguard", "scan", "--python", python});
}

}  // namespace

Diagnosis diagnosis_of(const FirstRun& first_run, const Plan& plan) {
  const Trial& first = first_run.asked;
  const TrialSetup& setup = first_run.target;
  Faults faults = plan.faults;
  offer_joint_install(faults);
  Diagnosis diagnosis{
      .healthy = first.ok && first_run.trial.ok && failed_reads().empty() && !has_alarm(plan.faults),
      .python = setup.python,
      .imports = first.imports,
      .findings = reported(faults),
      .libraries = first.libraries,
      .command = setup.shown_command(),
      .ending = first.ending,
      .device = first.device};
  add_note_on_unused_device(first_run, diagnosis);
  if (first_run.has_stand_in()) diagnosis.stand_in = setup.module_names();
  for (const PlanStep& step : plan.steps) diagnosis.cure.push_back(record_of(step.fix).text);
  if (!setup.python.empty()) diagnosis.enabled = enabled_text(setup.python);
  diagnosis.notes = diagnosis.notes + failed_reads();
  if (first.left_running > 0)
    diagnosis.notes.push_back("it left " + base::count_of(first.left_running, "process", "processes") +
                              " running, which doctor has ended");
  if (!plan.harm.empty()) diagnosis.notes.push_back("as it stands, the fix below would break " + plan.harm);
  if (plan.is_erratic)
    diagnosis.notes.emplace_back("it worked when it was run again unchanged, so no fix could be proved");
  const auto has_stack = [](const trace::Finding& finding) { return !finding.stack.empty(); };
  if (is_crash_signal(first.signal) && !first.was_traced &&
      std::ranges::none_of(diagnosis.findings, has_stack))
    diagnosis.notes.emplace_back(
        "without ptrace there is no backtrace of a crash before main, or under a handler of the program's");
  return diagnosis;
}

Report report_of(const Diagnosis& diagnosis, const DoctorOptions& options, const FirstRun& first_run,
                 const Plan& plan) {
  const Trial& first = first_run.asked;
  Report report{
      .title = "doctor",
      .layout = Report::Layout::story,
      .verdict = has_error(diagnosis.findings) ? diagnosis.findings[0].summary : conclusion(diagnosis, first),
      .rows = opening_rows(diagnosis, python_line(options, first_run.target), first),
      .findings = diagnosis.findings,
      .cases = {{diagnosis.command.empty() ? "import" : base::shell_words(diagnosis.command),
                 first.ok ? "" : first.last_error()}},
      .json = trace::to_json(diagnosis)};
  std::ranges::move(device_rows(diagnosis), std::back_inserter(report.rows));
  Strings& lines = report.closing;
  if (!first.ok || !diagnosis.findings.empty()) lines.emplace_back();
  for (const std::string& note : diagnosis.notes) lines.push_back("note: " + note);
  lines.push_back(conclusion(diagnosis, first));
  for (const std::string& text : diagnosis.cure) lines.push_back("  " + text);
  const std::string rules = record_of(settings_among(plan.steps)).policy;
  if (diagnosis.saving) lines = lines + saving_lines(*diagnosis.saving);
  if (!diagnosis.saving && !rules.empty())
    lines = lines + Strings{"Run under the guard, with these lines in torchguard.toml after `version = 1`:"} +
            indented(rules);
  if (const std::string next = next_step(diagnosis, options, first_run, plan); !next.empty())
    lines.push_back(next);
  return report;
}

}  // namespace torchguard::tool
