#include "tool/doctor/doctor.hpp"

#include "tool/doctor/diagnosis.hpp"
#include "tool/fix_search/device_trial.hpp"
#include "tool/fix_search/search.hpp"
#include "tool/fix_search/transaction.hpp"
#include "tool/staging/real_stage.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

Saving save(FixPlan& plan, const FirstRun& first, const std::string& team_file) {
  if (plan.steps.empty())
    return {.why_not = first.asked.ok ? "it works as it is" : "no fix worked in a trial"};
  if (!plan.why_not_saved.empty()) return {.why_not = plan.why_not_saved};
  const std::string& python = first.target.python;
  if (python.empty() && team_file.empty())
    throw BadInput(
        "--save needs to know where: name the command's environment with --python, or a policy file with "
        "--policy");
  // A team's file is under its own version control, and may belong to no environment.
  std::optional<UndoStore> store;
  if (team_file.empty()) store.emplace(python, 0);
  add_writes(plan, python.empty() ? python_if_any() : python, team_file);
  const ApplyResult applied = apply_plan(plan, store ? &*store : nullptr);
  if (!applied.failure.empty()) {
    check_for_interruption();
    return {.why_not =
                "as lines of a policy it did not work, so they were taken out again: " + applied.failure};
  }
  Saving saving{.saved = true,
                .file = plan.saved.file,
                .added = plan.saved.added,
                .enabled = plan.hook && !plan.hook->was_enabled,
                .must_be_named = applied.must_be_named};
  if (store && !plan.edits.empty())
    saving.undo = {base::shell_words({"torchguard", "repair", "--undo", "--python", python})};
  if (store) return saving;
  for (const auto& [file, edit] : plan.edits) {
    const bool is_new_file = edit.based_on == "";
    saving.undo = {is_new_file ? base::shell_words({"rm", file})
                               : "take those lines out of " + plan.saved.file};
  }
  return saving;
}

// A program that finds no GPU often goes on without one, and says nothing.
void try_device_after_command(FirstRun& first) {
  if (!first.asked.ok || !first.asked.loaded_torch || !may_use_a_device(first.target)) return;
  TrialSetup setup = first.target;
  if (!setup.command.empty()) setup.stands_for = std::exchange(setup.command, {});
  if (setup.modules.empty()) setup.modules = {"torch"};
  setup.device_check = TrialSetup::DeviceCheck::use;
  setup.may_time_out = false;
  show_progress("trying torch on the device");
  const Trial trial = run_trial(setup);
  first.asked.device = trial.device;
  if (trial.device && !trial.device->works) first = {first.asked, setup, trial};
}

}  // namespace

bool doctor(const DoctorOptions& options) {
  TargetOptions examined = options;
  if (options.save && !base::exists(options.policy.file))
    examined.policy.file.clear();  // it is yet to be made
  TrialSetup setup = setup_for(examined);
  if (setup.command.empty() && may_use_a_device(setup)) setup.device_check = TrialSetup::DeviceCheck::use;
  continue_supervised();
  error_terminal();  // which a spooled standard error would hide
  std::optional<SpooledErrors> spooled(std::in_place);
  if (!setup.command.empty()) tell("running the command, with no input; its output follows");
  FirstRun first = run_first(examined, setup, {.is_shown = true});
  if (!setup.command.empty()) try_device_after_command(first);
  if (first.repeats_a_command() && may_be_tried(first.target, first.trial)) {
    tell(fmt::format(
        "only the command itself shows this, so it is run again to try each fix ({} times at most)",
        most_runs(first.target) - 1 + (options.save ? kMostRunsToSave : 0)));
  }
  RealStage stage;
  FixPlan plan =
      find_plan(stage, first.target, first.trial, {options.save ? Allowed::policy : Allowed::settings});
  if (plan.steps.empty()) add_faults(plan.faults, faults_of_later_imports(first.target, first.trial));
  Diagnosis diagnosis = diagnosis_of(first, plan);
  if (options.save) diagnosis.saving = save(plan, first, options.policy.file);
  clear_progress();
  spooled.reset();
  if (!diagnosis.saving || !diagnosis.saving->saved) check_for_interruption();
  end_supervision();
  print_report(report_of(diagnosis, options, first, plan), options.format);
  return (first.asked.ok && first.trial.ok && !trace::has_error(diagnosis.findings)) ||
         (diagnosis.saving && diagnosis.saving->saved);
}

}  // namespace torchguard::tool
