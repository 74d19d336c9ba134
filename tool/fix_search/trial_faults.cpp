#include "tool/fix_search/trial_faults.hpp"

#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/fixes/switches.hpp"
#include "tool/scan/environments.hpp"
#include "tool/scan/scan.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

// Where Python looks before PYTHONPATH.
std::string first_on_import_path(const TrialSetup& setup) {
  if (!setup.fix.all<LeaveDirectory>().empty()) return "";
  if (!setup.import_directory.empty()) return setup.import_directory;
  const bool is_script = setup.command.size() > 1 && setup.command[1].ends_with(".py");
  return is_script ? base::directory_name(base::real_path(setup.command[1])) : base::current_directory();
}

// A log says nothing of a module that Python never found, so the packages are scanned too. A fault in a file
// that the run never tried to load is only suspected.
void add_scanned_faults(const TrialSetup& setup, const Trial& trial, const World& world,
                        const policy::Policy& policy, Faults& faults) {
  Strings names = packages_being_imported(trial.exception, world.import_path());
  for (const std::string& module : setup.module_names())
    base::add_once(names, module.substr(0, module.find('.')));
  if (names.empty()) return;
  const bool is_unexplained = !trial.ok && !has_error(faults);
  const auto no_progress = [](auto...) {};
  for (Fault& fault : scan(world, policy, names, no_progress, trial.exception).faults) {
    const bool is_suspect =
        is_unexplained &&
        ((fault.is_error() && fault.has(kCannotLoad)) || fault.code == Code::version_mismatch) &&
        find_fault(faults, fault) == nullptr;
    // Here the traceback tells whether a requirement matters.
    if (fault.is_note() || fault.code == Code::unmet_requirement ||
        !(fault.has(kInInstalledFiles) || is_suspect))
      continue;
    fault.facts |= when(trial.ok, kRunWorked) | when(!fault.has(kInInstalledFiles), kSuspected);
    add_fault(faults, std::move(fault));
  }
}

void add_exceptions_faults(const Trial& trial, const World& world, const policy::Policy& policy,
                           Faults& faults) {
  const SimulatedRun start(world, {});
  Process process = start.process();
  process.death.exception = trial.exception;
  for (Fault& fault : faults_of_exception(process)) {
    apply_ignores(policy.ignores, fault);
    add_fault(faults, std::move(fault));
  }
}

void add_environments_faults(const TrialSetup& setup, const Trial& trial, const trace::ProcessRecord& logged,
                             Faults& faults) {
  const std::string python = setup.python.empty() ? logged.interpreter : setup.python;
  if (python.empty() || !objection_to_python(python).empty() ||
      (trial.exception.empty() && setup.modules.empty()))
    return;
  const policy::Policy policy = find_policy({setup.policy_file, setup.profile}, prefix_of(python)).policy;
  const base::Environment variables = setup.python.empty() ? logged.environment : setup.variables();
  const World world = world_of_a_start(python, policy, variables, first_on_import_path(setup));
  add_scanned_faults(setup, trial, world, policy, faults);
  if (!trial.ok && !trial.exception.empty() && !has_error(faults))
    add_exceptions_faults(trial, world, policy, faults);
  sort_by_severity(faults);
}

// The words of the command, the text of the scripts among them, and the imports.
std::string text_of_program(const TrialSetup& setup) {
  const Strings words = setup.command + setup.stands_for;
  std::string text = base::join(words, " ") + " ";
  for (const std::string& word : words) {
    if (word.ends_with(".py") || word.ends_with(".sh")) text += base::read_file(word, 1 << 20).value_or("");
  }
  for (const std::string& module : setup.modules) text += "\nimport " + module;
  return text;
}

// The trial had the guard in LD_PRELOAD. A fix for a user who does not run under it must not mention it.
void leave_out_guard(Fix& fix) {
  for (Change& change : fix.changes) {
    auto* set = std::get_if<SetVariable>(&change);
    if (set == nullptr || set->name != "LD_PRELOAD") continue;
    for (std::string* value : {&set->before, &set->after})
      *value = base::value_of(
          EnvironmentEdit(base::Environment{{set->name, *value}}).take_out(set->name, is_guard).result(),
          set->name);
    fix.recorded.clear();
  }
}

void add_switches(const TrialSetup& setup, const Trial& trial, Faults& faults) {
  const trace::ProcessRecord process{.arch = loader::machine_name(loader::kHostMachine),
                                     .environment = setup.variables()};
  for (Fix& fix : switches_for(trial.exception, process)) {
    if (faults.empty()) {
      const std::string& culprit = setup.command.empty() ? trial.imports.back().module : setup.command[0];
      faults.push_back({Code::load_failed, kFatal, trial.last_error(), culprit});
    }
    const std::string variable = fix.all<SetVariable>().at(0).name;
    if (std::ranges::none_of(faults[0].fixes, [&](const Fix& other) { return other.sets(variable); }))
      faults[0].fixes.push_back(std::move(fix));
  }
}

}  // namespace

Faults faults_of_trial(const TrialSetup& setup, const Trial& trial, FinishedRun finished) {
  Faults& faults = finished.faults;
  add_environments_faults(setup, trial, finished.python, faults);
  std::erase_if(faults, [](const Fault& fault) {
    return fault.is_note() && fault.code != Code::redirected && !fault.has(kWeaklySuspected);
  });
  for (Fault& fault : faults) {
    if (!is_guarded(setup.environment)) std::ranges::for_each(fault.fixes, leave_out_guard);
  }
  add_switches(setup, trial, faults);
  for (Fault& fault : faults) {
    std::erase_if(fault.fixes,
                  [&](const Fix& fix) { return takes_away_a_device(fix, text_of_program(setup)); });
  }
  return faults;
}

}  // namespace torchguard::tool
