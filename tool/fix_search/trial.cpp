#include "tool/fix_search/trial.hpp"

#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "base/files.hpp"
#include "tool/common/embedded.hpp"
#include "tool/common/terminal.hpp"
#include "tool/diagnose/fixes/policy_lines.hpp"
#include "tool/fix_search/device_trial.hpp"
#include "tool/fix_search/trial_faults.hpp"
#include "tool/launch/supervision.hpp"
#include "tool/process/select.hpp"
#include "tool/world/guard_environment.hpp"
#include "tool/world/python.hpp"
#include "tool/world/start_redirect.hpp"
#include "trace/handover.hpp"

namespace torchguard::tool {
namespace {

// Only the end of a run's output can tell how it ended.
void keep_end(std::string& output, std::string_view more) {
  constexpr size_t kBytes = 64 << 10;
  output += more;
  if (output.size() > 2 * kBytes) output.erase(0, output.size() - kBytes);
}

std::string ending_text(const TrialSetup& setup, const ChildExit& ending) {
  const std::string who = setup.command.empty() ? "Python" : "It";
  if (ending.timed_out)
    return "It did not finish in " + base::count_of(setup.timeout, "second") + "; --timeout allows more.";
  if (ending.signal != 0) return fmt::format("{} was killed by signal {}.", who, ending.signal);
  return fmt::format("{} exited with status {}.", who, ending.status);
}

Strings imported_first(const TrialSetup& setup) {
  Strings modules;
  for (const ImportFirst& order : setup.fix.all<ImportFirst>()) modules.insert(modules.begin(), order.module);
  return modules;
}

// The argument WHERE of probe.py.
std::string where_to_import(const TrialSetup& setup) {
  if (!setup.fix.all<LeaveDirectory>().empty()) return "elsewhere";
  return setup.import_directory.empty() ? "here" : setup.import_directory;
}

// The command that has probe.py import the modules.
Strings probe_command(const TrialSetup& setup, const Scratch& scratch) {
  Strings words =
      Strings{setup.launcher} + setup.python_options +
      Strings{"-c", std::string(embedded_file("probe")), scratch / "steps", where_to_import(setup)} +
      imported_first(setup) + setup.modules;
  if (setup.device_check == TrialSetup::DeviceCheck::ask) words.emplace_back("@driver");
  if (setup.device_check == TrialSetup::DeviceCheck::use) words.emplace_back("@device");
  return words;
}

ChildSpec plain_spec(const TrialSetup& setup, const Scratch& scratch, std::string& output) {
  ChildSpec spec{.arguments = setup.command,
                 .environment = setup.variables(),
                 .on_output = std::bind_front(keep_end, std::ref(output)),
                 .timeout = setup.timeout};
  spec.before_exec = setup.before_exec;
  if (setup.command.empty()) spec.arguments = probe_command(setup, scratch);
  spec.program = spec.arguments[0];

  spec.environment["TORCHGUARD_LOG_DIR"] = scratch / "logs";
  if (!setup.profile.empty()) spec.environment["TORCHGUARD_PROFILE"] = setup.profile;
  spec.environment["TORCHGUARD_VERBOSITY"] = "quiet";
  spec.environment["TORCHGUARD_DETAIL"] = "libraries";
  spec.environment[trace::kStubsVariable] = scratch / "stubs";
  base::make_directories(scratch / "stubs", 0700);
  return spec;
}

// A trial's rules come on top of whatever policy the run has, so the policy stays as the user has it.
void add_trial_rules(const TrialSetup& setup, const Scratch& scratch, ChildSpec& spec) {
  std::string text = "version = 1\n";
  for (const AddRule& add : setup.fix.all<AddRule>()) text += rule_lines(with_patterns(add.rule));
  if (!(std::ofstream(scratch / "rules.toml") << text << std::flush))
    throw BadInput("cannot write " + scratch / "rules.toml" + ": " + base::error_text(errno));
  spec.environment[policy::kTrialVariable] = scratch / "rules.toml";
}

std::string python_of_trial(const TrialSetup& setup) {
  return setup.python.empty() ? python_if_any() : setup.python;
}

void put_under_guard(const TrialSetup& setup, ChildSpec& spec) {
  EnvironmentEdit edit(spec.environment);
  if (!is_guarded(spec.environment)) add_guard(edit);
  if (!setup.policy_file.empty()) {
    const std::string python = python_of_trial(setup);
    const policy::Policy policy = usable_policy({setup.policy_file, setup.profile}, prefix_of(python));
    add_preloads(edit, policy, python);
    add_static_tls(edit, policy, python);
    edit.set("TORCHGUARD_POLICY", policy.file);
  }
  // The program is examined as the user has it: the guard changes no load unless they run under it.
  const std::string mode = base::value_of(spec.environment, "TORCHGUARD_MODE");
  if (!setup.fix.all<AddRule>().empty()) {
    edit.set("TORCHGUARD_MODE", "enforce");
  } else if (mode == "off" || (mode.empty() && !setup.is_enforced)) {
    edit.set("TORCHGUARD_MODE", "warn");
  }
  spec.environment = edit.result();
}

// See import_first.py.
void import_ahead(const TrialSetup& setup, const Scratch& scratch, ChildSpec& spec) {
  base::make_directories(scratch / "first", 0700);
  std::ofstream(scratch / "first/sitecustomize.py") << embedded_file("import_first");
  std::ofstream(scratch / "first/modules") << base::join(imported_first(setup), " ");
  spec.environment = EnvironmentEdit(spec.environment).put_first("PYTHONPATH", {scratch / "first"}).result();
}

// Marks the last import as failed. Without a traceback, its error is the end of the output.
void note_failed_import(const TrialSetup& setup, const std::string& output, Trial& trial) {
  constexpr size_t kShownBytes = 1500;
  if (trial.imports.empty()) trial.imports.push_back({setup.module_names().front()});
  ImportResult& failed = trial.imports.back();
  failed.ok = false;
  trial.exception = failed.traceback;
  if (!trial.exception.empty()) return;
  failed.error = output.substr(output.size() - std::min(output.size(), kShownBytes));
  if (!output.empty()) failed.error += "\n";
  failed.error += trial.ending;
}

Trial outcome_of(const TrialSetup& setup, const ChildSpec& spec, const ChildExit& ending,
                 const Scratch& scratch, std::string output) {
  if (ending.exec_error != 0)
    throw BadInput("cannot run " + spec.program + ": " + base::error_text(ending.exec_error));
  Trial trial{.ok = ending.succeeded(),
              .was_traced = ending.was_traced,
              .timed_out = ending.timed_out,
              .signal = ending.signal,
              .ending = ending_text(setup, ending),
              .imports = read_imports(scratch / "steps")};
  trial.left_running = ending.left_running;
  output = base::trim(output);
  if (!setup.command.empty()) {
    trial.ok = trial.ok || (trial.timed_out && setup.may_time_out);
    if (ending.status != 0) trial.exception = final_traceback(output);
    return trial;
  }
  trial.device = read_device(scratch / "steps");
  if (trial.device) trial.exception = trial.device->traceback;
  if (trial.device || setup.modules.empty()) return trial;  // the imports have worked
  trial.ok = trial.ok && !trial.imports.empty() && trial.imports.back().ok;
  if (!trial.ok) note_failed_import(setup, output, trial);
  return trial;
}

// Adds to a trial what its logs show.
void add_logged_facts(const TrialSetup& setup, FinishedRun finished, Trial& trial) {
  trial.libraries = finished.libraries;
  trial.has_failed_loads = finished.has_failed_loads;
  trial.interpreter = finished.python.interpreter;
  trial.loaded_torch = finished.loaded_torch;
  add_what_the_driver_says(setup, trial, finished);
  trial.faults = faults_of_trial(setup, trial, std::move(finished));
  if (trial.timed_out && has_error(trial.faults)) trial.ok = false;  // it hangs in a load
}

}  // namespace

std::string Trial::last_error() const {
  constexpr size_t kLongest = 300;
  Strings lines = exception_lines(exception);
  std::erase(lines, "");
  return lines.empty() ? ending : base::join(lines, " ").substr(0, kLongest);
}

TrialSetup TrialSetup::with(const Fix& more) const {
  TrialSetup changed = *this;
  changed.fix = fix.followed_by(more);
  return changed;
}

bool TrialSetup::can_try(const Fix& more) const {
  if (more.changes_files()) return false;
  return !more.all<SetVariable>().empty() || !more.all<AddRule>().empty() ||
         !more.all<ImportFirst>().empty() ||
         (!more.all<LeaveDirectory>().empty() && command.empty() && import_directory.empty());
}

Strings TrialSetup::module_names() const {
  Strings names;
  for (const std::string& module : modules) base::add_once(names, module.substr(0, module.find(':')));
  return names;
}

Strings TrialSetup::shown_command() const {
  Strings words = command + stands_for;
  size_t shown = 1;
  if (words.size() > 1 && words[1].ends_with(".py")) shown = 2;
  if (words.size() > 2 && words[1] == "-m") shown = 3;
  if (words.size() <= shown) return words;
  words.resize(shown);
  return words + Strings{"..."};
}

std::string TrialSetup::subject() const {
  if (command.empty()) return "import " + base::list_some(module_names(), 6);
  return base::shell_words(shown_command());
}

Trial run_trial(const TrialSetup& setup, const WatchOptions& watching) {
  const Scratch scratch;
  std::string output;
  ChildSpec spec = plain_spec(setup, scratch, output);
  put_under_guard(setup, spec);
  if (!setup.fix.all<AddRule>().empty()) add_trial_rules(setup, scratch, spec);
  const bool imports_ahead = !setup.command.empty() && !imported_first(setup).empty();
  if (imports_ahead) import_ahead(setup, scratch, spec);
  EnvironmentEdit edit(spec.environment);
  ask_for_a_log(edit);
  const StartRedirect redirect(spec.program, edit);
  if (watching.is_shown && !redirect.remark().empty()) tell(redirect.remark());
  spec.environment = edit.result();
  spec.traced = setup.uses_ptrace;
  spec.dump_directory = scratch / "dumps";
  base::make_directories(spec.dump_directory, 0700);
  size_t shown = 0;
  if (watching.is_shown && !setup.command.empty()) {
    spec.on_output = [&](std::string_view text) {
      keep_end(output, text);
      base::write_quietly(STDERR_FILENO, text);
    };
  }
  spec.while_waiting = [&] {
    if (!watching.is_shown || !setup.command.empty()) return;
    for (const auto imports = read_imports(scratch / "steps"); shown < imports.size(); ++shown)
      show_progress("importing " + imports[shown].module + " ...");
  };

  ChildExit ending = run_child(spec);
  spec.while_waiting();
  Trial trial = outcome_of(setup, spec, ending, scratch, output);
  trial.is_valid = !imports_ahead || base::exists(scratch / "first/imported");
  if (!ending.was_traced) {
    for (FailedProcess& refused : refused_programs(output, spec.environment))
      ending.failures.push_back(std::move(refused));
  }
  FinishedRun finished = examine(spec, ending, logs_in(scratch / "logs"), {trial.exception, true});
  if (watching.read_logs) watching.read_logs(finished.logs);
  add_logged_facts(setup, std::move(finished), trial);
  return trial;
}

Trial run_as_the_user_would(const TrialSetup& setup, bool through_run) {
  const Scratch scratch;
  std::string output;
  ChildSpec spec = plain_spec(setup, scratch, output);
  std::optional<StartRedirect> redirect;
  if (through_run) {
    EnvironmentEdit edit(spec.environment);
    add_guard_and_policy(edit, {setup.policy_file, setup.profile}, python_of_trial(setup));
    redirect.emplace(spec.program, edit);
    spec.environment = edit.result();
  }
  const ChildExit ending = run_child(spec);
  return outcome_of(setup, spec, ending, scratch, output);
}

}  // namespace torchguard::tool
