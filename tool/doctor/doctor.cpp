#include "tool/doctor/doctor.hpp"

#include "tool/apply/hook.hpp"
#include "tool/cure/cure_policy.hpp"
#include "tool/doctor/diagnosis.hpp"
#include "tool/launch/supervision.hpp"
#include "tool/launch/terminal.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

// It is started as the user starts it, through any wrapper.
void choose_python(const DoctorOptions& options, TrialSetup& setup) {
  setup.python = named_python(options.python);
  setup.launcher = base::is_directory(options.python) ? setup.python
                                                      : installs::find_program(options.python, environment());
}

// The words are a script, a program or the names of modules. A bare name is a program only after `--`.
void choose_subject(const DoctorOptions& options, TrialSetup& setup) {
  const Strings words = options.arguments.empty() ? Strings{"torch"} : options.arguments;
  const bool is_script = words[0].ends_with(".py");
  const std::string program = installs::find_program(words[0], environment());
  if ((is_script || base::contains(words[0], "/")) && !base::exists(words[0]) && !base::exists(program))
    throw BadInput("there is no " + words[0]);
  if (is_script && base::exists(words[0])) {
    choose_python(options, setup);
    setup.command = Strings{setup.launcher} + words;
  } else if (!program.empty() && !base::is_directory(program) &&
             (options.has_dashes || program == words[0]) && !options.arguments.empty()) {
    setup.command = words;
    setup.python = python_of_command(words[0]);
  } else {
    setup.modules = words;
    choose_python(options, setup);
  }
  for (const std::string& module : setup.modules) {
    if (module.empty() || module.starts_with('.') || module.starts_with('-') || module.ends_with(".py") ||
        module.find_first_of("/ ,") != std::string::npos) {
      throw BadInput("`" + module + "` is not a module name" +
                     (options.has_dashes ? ", and `" + words[0] + "` is no program on PATH" : "") +
                     "; give names as `import` takes them, such as: torchguard doctor torch torchvision");
    }
  }
}

}  // namespace

TrialSetup setup_for(const DoctorOptions& options) {
  TrialSetup setup{
      .timeout = options.timeout, .uses_ptrace = !options.no_ptrace, .environment = environment()};
  choose_subject(options, setup);
  if (options.save && options.policy.file.empty() && setup.python.empty()) {
    if (!base::contains(options.python, "/")) {
      throw BadInput(
          "--save needs to know where: name the command's environment with --python, or a policy file with "
          "--policy");
    }
    choose_python(options, setup);
  }
  setup.is_enforced = !options.policy.file.empty() || is_guarded(environment()) ||
                      (!setup.python.empty() && is_enabled(setup.python));
  const bool is_to_be_made =
      options.save && !options.policy.file.empty() && !base::exists(options.policy.file);
  if (is_to_be_made) setup.is_enforced = false;
  if (setup.is_enforced) {
    const policy::Discovered found = find_policy(options.policy);
    if (found.error && !options.policy.file.empty()) throw BadInput(found.error->what());
    if (!found.error && found.policy.named) setup.policy_file = found.policy.file;
  }
  return setup;
}

bool doctor(const DoctorOptions& options) {
  const TrialSetup setup = setup_for(options);
  continue_supervised();
  std::optional<SpooledErrors> spooled(std::in_place);
  if (!setup.command.empty()) {
    tell(
        fmt::format("this runs the command several times ({} at most), with no input; the output of its "
                    "first run follows",
                    CureTrials::most_runs(setup) + (options.save ? 6 : 0)));
  }
  const Trial first = run_trial(setup, {.is_shown = true});
  CureTrials trials(setup, [&](const Cures& cure) { return !options.save || can_be_saved(cure, setup); });
  trials.treat(first);
  Diagnosis diagnosis = diagnosis_of(setup, first, trials);
  if (options.save) {
    diagnosis.saving = trials.cure().empty()
                           ? Saving{.why_not = first.ok ? "it works as it is" : "no cure was proved"}
                           : save(trials, setup, options.policy.file);
  }
  spooled.reset();
  if (!diagnosis.saving || !diagnosis.saving->saved) check_for_interruption();
  end_supervision();
  print_report(report_of(diagnosis, first, trials), options.format);
  return (first.ok && !trace::has_error(diagnosis.findings)) || (diagnosis.saving && diagnosis.saving->saved);
}

}  // namespace torchguard::tool
