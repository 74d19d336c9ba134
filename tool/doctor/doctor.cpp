#include "base/files.hpp"
#include "base/paths.hpp"
#include "tool/cli/commands.hpp"
#include "tool/doctor/cure_policy.hpp"
#include "tool/doctor/diagnosis.hpp"
#include "tool/apply/hook.hpp"
#include "tool/world/guard_environment.hpp"
#include "tool/launch/terminal.hpp"
#include "installs/interpreter.hpp"

namespace torchguard::cli {
namespace {

struct DoctorOptions {
  std::string python;
  std::string format;
  int timeout = 300;
  bool save = false;
  bool no_ptrace = false;
  PolicyChoice policy;
  bool has_dashes = false;
  base::Strings arguments;
};

std::string named_python(const DoctorOptions& options) {
  std::string python = installs::find_python(options.python, environment());
  if (!base::exists(python))
    throw BadInput("there is no " + options.python + "; name the interpreter with --python");
  return python;
}

// The words are a script, a program or the names of modules. A bare name is a program only after `--`.
void choose_subject(const DoctorOptions& options, TrialSetup& setup) {
  const base::Strings words = options.arguments.empty() ? base::Strings{"torch"} : options.arguments;
  const bool is_script = words[0].ends_with(".py");
  const std::string program = installs::find_program(words[0], environment());
  if ((is_script || base::contains(words[0], "/")) && !base::exists(words[0]) && !base::exists(program))
    throw BadInput("there is no " + words[0]);
  if (is_script && base::exists(words[0])) {
    setup.command = words;
    setup.command.insert(setup.command.begin(), setup.python = named_python(options));
  } else if (!program.empty() && !base::is_directory(program) &&
             (options.has_dashes || program == words[0]) && !options.arguments.empty()) {
    setup.command = words;
    setup.python = installs::python_behind(words[0], environment());
  } else {
    setup.modules = words;
    setup.python = named_python(options);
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
    setup.python = named_python(options);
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

int doctor(const DoctorOptions& options) {
  const TrialSetup setup = setup_for(options);
  if (!setup.command.empty()) {
    tell(
        fmt::format("this runs the command several times ({} at most), with no input; the output of its "
                    "first run follows",
                    FixTrials::most_runs(setup) + (options.save ? 2 : 0)));
  }
  const Trial first = run_trial(setup, {.is_shown = true});
  FixTrials trials(setup, [&](const Cure& cure) { return !options.save || can_be_saved(cure, setup); });
  trials.treat(first);
  Diagnosis diagnosis = diagnosis_of(setup, first, trials);
  if (options.save) {
    diagnosis.saving = trials.cure().empty()
                           ? Saving{.why_not = first.ok ? "it works as it is" : "no cure was proved"}
                           : save(trials, setup, options.policy.file);
  }
  if (options.format == "json") {
    print(trace::to_json(diagnosis));
  } else {
    print_diagnosis(diagnosis, first, trials.cure());
  }
  return (first.ok && !trace::has_error(diagnosis.findings)) || (diagnosis.saving && diagnosis.saving->saved)
             ? kFine
             : kFound;
}

}  // namespace

Command doctor_command() {
  return make_command(
      "doctor", "Import modules or run a command, explain a failure and try the fixes", doctor,
      [](DoctorOptions& o) {
        return OptionList{
            format_option(o.format),
            python_option(o.python),
            {"--timeout", "Seconds allowed for each attempt (default: 300)", &o.timeout},
            {"--save", "Keep the proved cure in the environment's policy, and enable the guard there",
             &o.save},
            {"--policy", "Run under this policy file; with --save, add the cure to it instead",
             &o.policy.file},
            {"--no-ptrace", "Catch crashes with signal handlers, for a command that cannot be traced",
             &o.no_ptrace},
            dashes_option(o.has_dashes),
            {"WHAT", "Modules to import, in order (default: torch); a script; or after --, a command",
             &o.arguments}};
      });
}

}  // namespace torchguard::cli
