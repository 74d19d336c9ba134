#include "tool/doctor/diagnosis.hpp"

#include "tool/apply/hook.hpp"
#include "tool/common/read_failures.hpp"
#include "tool/diagnose/fixes/joint_install.hpp"
#include "tool/fix_search/checked_chain.hpp"
#include "tool/fix_search/fix_policy.hpp"
#include "tool/world/accelerators.hpp"
#include "tool/world/python.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {
namespace {

bool has_alarm(const auto& findings) {
  return std::ranges::any_of(findings, [](const auto& finding) { return !finding.is_note(); });
}

const char* result_label(bool works) { return works ? "ok" : "FAILED"; }

// What another program has printed.
void add_quotation(const Strings& lines, ReportRows& rows) {
  for (const std::string& text : lines) rows.push_back({"", "  | " + text});
}

std::string device_text(const DeviceResult& device) {
  return device.name + (device.driver.empty() ? "" : " with driver " + device.driver);
}

void add_device_rows(const Diagnosis& diagnosis, ReportRows& rows) {
  if (!diagnosis.device) return;
  const DeviceResult& device = *diagnosis.device;
  if (!device.works && device.error.empty() && !diagnosis.command.empty()) return;
  rows.push_back({result_label(device.works), "an operation on " + device_text(device)});
  add_quotation(base::split(device.error, "\n"), rows);
}

void add_import_rows(const ImportResult& result, ReportRows& rows) {
  constexpr size_t kLongestWarning = 300;
  if (result.ok) {
    const std::string version = result.version.empty() ? "" : " " + result.version;
    rows.push_back({"ok", result.module + version + "  " + result.file});
  } else {
    rows.push_back({"FAILED", "import " + result.module});
  }
  for (const std::string& warning : result.warnings)
    rows.push_back({"", "  warned: " + base::replace_all(warning, "\n", " ").substr(0, kLongestWarning)});
  add_quotation(base::split(result.error, "\n"), rows);
}

void add_command_rows(const Strings& command, const Trial& first, ReportRows& rows) {
  rows.push_back({result_label(first.ok), base::shell_words(command)});
  if (first.ok) return;
  add_quotation(first.exception.empty() ? Strings{first.ending} : exception_lines(first.exception), rows);
}

ReportRows rows_of(const Diagnosis& diagnosis, const std::string& python, const Trial& first) {
  ReportRows rows;
  if (!diagnosis.python.empty())
    rows = {{"python", python}, {"", "guard enabled there: " + diagnosis.enabled}};
  for (const ImportResult& result : diagnosis.imports) add_import_rows(result, rows);
  if (!diagnosis.command.empty()) add_command_rows(diagnosis.command, first, rows);
  add_device_rows(diagnosis, rows);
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

std::string subject_of(const Diagnosis& diagnosis) {
  return diagnosis.command.empty() ? "The import" : "The command";
}

std::string verdict_with_fix(const Diagnosis& diagnosis, const Trial& first) {
  const std::string subject = subject_of(diagnosis);
  const bool is_saved = diagnosis.saving && diagnosis.saving->saved;
  const std::string fix = is_saved ? "A fix was tried and saved" : "A fix was tried";
  if (first.ok) return subject + " works, but has a finding. " + fix + ", and it removes that.";
  if (diagnosis.stand_in.empty()) return subject + " failed. " + fix + ", and it works.";
  return subject + " failed. " + fix +
         ", and it makes the imports work; the command itself was not run again.";
}

std::string verdict_on_success(const Diagnosis& diagnosis, const Trial& first) {
  if (diagnosis.device && !diagnosis.device->works)
    return "The command works, but torch cannot use " + device_text(*diagnosis.device) + ".";
  const std::string loaded = base::count_of(diagnosis.libraries, "library", "libraries") + " loaded.";
  if (diagnosis.healthy) return "Healthy" + where_healthy(diagnosis, first) + ": " + loaded;
  return subject_of(diagnosis) + " works, with the warnings below: " + loaded;
}

std::string explanation_of_failure(const Diagnosis& diagnosis, const Trial& first) {
  if (diagnosis.findings.size() == 1 && diagnosis.findings[0].code == Code::crash &&
      diagnosis.findings[0].fixes.empty())
    return "No failed load, look-up or symbol clash is on the way to this crash.";
  if (has_alarm(diagnosis.findings)) return "Nothing that can be tried without changing the system fixed it.";
  if (first.timed_out) return "Nothing had gone wrong with its libraries by then.";
  if (is_pythons_own(first) && base::contains(first.last_error(), "No module named"))
    return "This failure is not the loader's: a module is not installed for this Python, or is not on its "
           "path.";
  if (is_pythons_own(first)) return "This failure is not the loader's: no library failed to load.";
  return "No failed load, look-up or clash explains this, so torchguard cannot tell what does.";
}

std::string verdict_of(const Diagnosis& diagnosis, const Trial& first) {
  if (!diagnosis.cure.empty()) return verdict_with_fix(diagnosis, first);
  if (first.ok) return verdict_on_success(diagnosis, first);
  if (diagnosis.device && diagnosis.command.empty()) {
    const std::string start = "The imports work, but torch cannot use " + device_text(*diagnosis.device);
    return start + (has_alarm(diagnosis.findings) ? "." : ", and no file tells why.");
  }
  const char* ending = first.timed_out ? " did not end in time. " : " failed. ";
  return subject_of(diagnosis) + ending + explanation_of_failure(diagnosis, first);
}

Lines saving_lines(const Saving& saving) {
  if (!saving.saved) return prose({"Nothing was saved: " + saving.why_not});
  Lines lines =
      prose({saving.added.empty() ? saving.file + " has it already." : "Saved in " + saving.file + ":"});
  for (const std::string& text : base::split(base::trim(saving.added), "\n"))
    lines.push_back({text.empty() ? "" : "    ", text, Style::verbatim});
  if (saving.enabled) {
    lines.push_back({"", "The guard is now enabled in this environment, and it works with no variable."});
  } else if (saving.must_be_named) {
    lines.push_back({"", "It works only when that file is named, by TORCHGUARD_POLICY or so: " +
                             base::shell_words({"torchguard", "run", "--policy", saving.file}) +
                             " -- COMMAND"});
  } else {
    lines.push_back({"", "It works with that file."});
  }
  return lines;
}

// Usually a finding has shown the fix that worked, and it is not given twice.
Lines lines_of_working_fix(const Diagnosis& diagnosis, const FixPlan& plan) {
  if (plan.steps.empty()) return {};
  const trace::FixRecord whole = record_of(settings_among(plan.steps));
  const auto shows_it = [&](const Reported& finding) {
    return !finding.is_note() && !finding.fixes.empty() && finding.fixes[0].verified == true &&
           finding.fixes[0].shell == whole.shell && finding.fixes[0].policy == whole.policy;
  };
  Lines lines;
  if (std::ranges::none_of(diagnosis.findings, shows_it)) {
    lines = prose({"This is the fix that works:"});
    trace::append(lines, trace::fix_lines(whole, "  fix: "));
  }
  if (!diagnosis.saving && !whole.policy.empty())
    lines.push_back(
        {"", "Run under the guard, with the fix's lines in torchguard.toml after `version = 1`."});
  return lines;
}

Lines closing_lines(const Diagnosis& diagnosis, const FixPlan& plan) {
  Lines lines;
  for (const std::string& note : diagnosis.notes) lines.push_back({"note: ", note});
  trace::append(lines, lines_of_working_fix(diagnosis, plan));
  if (diagnosis.saving) trace::append(lines, saving_lines(*diagnosis.saving));
  return lines;
}

// What was examined, as the arguments of another command.
Strings arguments_again(const DoctorOptions& options, const Diagnosis& diagnosis) {
  Strings words;
  if (!diagnosis.python.empty()) words = {"--python", diagnosis.python};
  if (diagnosis.command.empty())
    return words + (options.arguments.empty() ? Strings{"torch"} : options.arguments);
  if (diagnosis.command.back() == "...") return words + Strings{"--", "COMMAND"};
  return words + Strings{"--"} + diagnosis.command;
}

std::string command_to_save(const Diagnosis& diagnosis, const DoctorOptions& options) {
  Strings words = {"torchguard", "doctor", "--save"};
  if (!options.policy.file.empty()) {
    words = words + Strings{"--policy", options.policy.file};
  } else if (diagnosis.python.empty()) {
    words = words + Strings{"--policy", "torchguard.toml"};
  }
  return base::shell_words(words + arguments_again(options, diagnosis));
}

Strings next_steps(const Diagnosis& diagnosis, const DoctorOptions& options, const FirstRun& first,
                   const FixPlan& plan) {
  if (diagnosis.saving && diagnosis.saving->saved) {
    if (diagnosis.saving->undo.empty()) return {"Run your program again."};
    return {"To undo: " + base::join(diagnosis.saving->undo, "; ")};
  }
  if (!diagnosis.saving && !plan.steps.empty() && can_be_saved(plan.in_force, first.target))
    return {"To keep that: " + command_to_save(diagnosis, options)};
  if (diagnosis.python.empty()) return {};
  const bool is_unfixed = plan.steps.empty() || !plan.harm.empty();
  const auto needs_an_install = [](const Fault& fault) { return !fault.is_note() && fault.has_install(); };
  if (!first.asked.ok && is_unfixed && std::ranges::any_of(plan.faults, needs_an_install)) {
    return {"To find the releases that work, and install them: " +
            base::shell_words(Strings{"torchguard", "repair"} + arguments_again(options, diagnosis))};
  }
  return {"To check the libraries that this did not load: " +
          base::shell_words({"torchguard", "scan", "--python", diagnosis.python})};
}

}  // namespace

Diagnosis diagnosis_of(const FirstRun& first_run, const FixPlan& plan) {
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
  if (!plan.harm.empty()) diagnosis.notes.push_back("as it stands, the fix would break " + plan.harm);
  if (plan.is_flaky)
    diagnosis.notes.emplace_back(
        "it worked when it was run again unchanged, so a trial could not show that a fix works");
  const auto has_stack = [](const trace::Finding& finding) { return !finding.stack.empty(); };
  if (is_crash_signal(first.signal) && !first.was_traced &&
      std::ranges::none_of(diagnosis.findings, has_stack))
    diagnosis.notes.emplace_back(
        "without ptrace there is no backtrace of a crash before main, or under a handler of the program's");
  return diagnosis;
}

Report report_of(const Diagnosis& diagnosis, const DoctorOptions& options, const FirstRun& first_run,
                 const FixPlan& plan) {
  const Trial& first = first_run.asked;
  const std::string subject = diagnosis.command.empty() ? "import" : base::shell_words(diagnosis.command);
  return {.title = "doctor",
          .kind = Report::Kind::trial,
          .verdict = verdict_of(diagnosis, first),
          .rows = rows_of(diagnosis, python_line(options, first_run.target), first),
          .findings = diagnosis.findings,
          .closing = closing_lines(diagnosis, plan),
          .next_steps = next_steps(diagnosis, options, first_run, plan),
          .cases = {{subject, first.ok ? "" : first.last_error()}},
          .json = trace::to_json(diagnosis)};
}

}  // namespace torchguard::tool
