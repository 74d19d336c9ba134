#include "tool/fix_search/target.hpp"

#include <fstream>

#include "base/files.hpp"
#include "tool/apply/hook.hpp"
#include "tool/common/embedded.hpp"
#include "tool/common/terminal.hpp"
#include "tool/launch/child.hpp"
#include "tool/launch/supervision.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

// It is started as the user starts it, through any wrapper.
void take_chosen_python(const TargetOptions& options, TrialSetup& setup) {
  const std::string name = choose_python(options.python).name;
  setup.python = named_python(name);
  setup.launcher = base::is_directory(name) ? setup.python : installs::find_program(name, environment());
}

bool is_python_itself(const std::string& command) {
  return base::matches_any({"python", "python[0-9]*"}, base::base_name(command));
}

void take_python_of_command(const TargetOptions& options, const std::string& python, TrialSetup& setup) {
  if (!options.python.empty() &&
      !base::same_file(prefix_of(named_python(options.python)), prefix_of(python))) {
    throw BadInput("--python names " + prefix_of(named_python(options.python)) + ", but the command runs " +
                   python + "; leave out --python, or give the command's Python by its path");
  }
  setup.launcher = setup.python = python;
}

void take_command(const TargetOptions& options, const std::string& program, TrialSetup& setup) {
  setup.command = options.arguments;
  // A compiled program, such as uv, may lie in one environment and start another.
  const bool shows_its_python = is_python_itself(program) || base::read_file(program, 2) == "#!";
  const std::string python = shows_its_python ? python_of_command(program) : "";
  if (!python.empty()) {
    take_python_of_command(options, python, setup);
  } else if (!options.python.empty()) {
    take_chosen_python(options, setup);
  }
}

bool is_module_name(const std::string& word) {
  return !word.empty() && !word.starts_with('.') && !word.starts_with('-') && !word.ends_with(".py") &&
         word.find_first_of("/ ,:") == std::string::npos;
}

void check_module_names(const Strings& modules, bool has_dashes) {
  const auto wrong = std::ranges::find_if_not(modules, is_module_name);
  if (wrong == modules.end()) return;
  std::string complaint = "`" + *wrong + "` is not a module name";
  if (!has_dashes && base::exists(*wrong) && !base::is_directory(*wrong))
    throw BadInput(complaint + "; to run it as a program, put -- before it");
  if (has_dashes) complaint += ", and `" + modules[0] + "` is no program on PATH";
  throw BadInput(complaint +
                 "; give names as `import` takes them, such as: torchguard doctor torch torchvision");
}

// The words are a script, a program or the names of modules. A bare name is a program only after `--`.
void choose_subject(const TargetOptions& options, TrialSetup& setup) {
  const Strings words = options.arguments.empty() ? Strings{"torch"} : options.arguments;
  const bool is_script = words[0].ends_with(".py");
  const std::string program = installs::find_program(words[0], environment());
  if ((is_script || base::contains(words[0], "/")) && !base::exists(words[0]) && !base::exists(program))
    throw BadInput("there is no " + words[0]);
  if (is_script && base::exists(words[0])) {
    take_chosen_python(options, setup);
    setup.command = Strings{setup.launcher} + words;
  } else if (!program.empty() && !base::is_directory(program) &&
             (options.has_dashes || program == words[0]) && !options.arguments.empty()) {
    take_command(options, program, setup);
  } else {
    setup.modules = words;
    take_chosen_python(options, setup);
    check_module_names(words, options.has_dashes);
  }
}

// The first error, or else the first warning.
const Fault* gravest_of(const Trial& trial) {
  const auto found =
      std::ranges::max_element(trial.faults, {}, [](const Fault& fault) { return fault.verdict().severity; });
  if (found == trial.faults.end() || found->is_note()) return nullptr;
  return &*found;
}

// See imports_of.py. It has no modules if the command has no imports that can be known.
TrialSetup imports_of_command(const TrialSetup& setup, const Trial& trial) {
  constexpr int kSeconds = 60;
  const Scratch scratch;
  std::ofstream(scratch / "traceback") << trial.exception;
  const Fault* fault = gravest_of(trial);
  const std::string program = installs::find_program(setup.command[0], environment());
  const bool is_python = is_python_itself(program) || program == setup.launcher;
  std::string faulty_file;
  if (fault != nullptr && !fault->files.empty()) faulty_file = fault->files[0];
  const Strings kind = is_python ? Strings{"python"} : Strings{"other", program};
  const Strings rest(setup.command.begin() + 1, setup.command.end());
  const Strings script = {setup.python, "-B", "-c", std::string(embedded_file("imports_of"))};
  ChildSpec spec{setup.python, script + Strings{scratch / "traceback", faulty_file} + kind + rest,
                 EnvironmentEdit(setup.environment)
                     .take_out("LD_PRELOAD", is_guard)
                     .set("TORCHGUARD_MODE", "off")
                     .result()};
  spec.timeout = kSeconds;
  const Captured listed = capture(spec);
  const Strings fields = base::split(listed.output, base::kNul);
  TrialSetup imports = setup;
  imports.stands_for = std::exchange(imports.command, {});
  if (!listed.ending.succeeded() || fields.size() < 4) return imports;
  imports.import_directory = fields[1];
  imports.python_options = base::split(fields[2], " ");
  imports.modules.assign(fields.begin() + 3, fields.end() - 1);
  if (is_python) imports.launcher = program;
  return imports;
}

bool shows_the_same(const Trial& command, const Trial& imports) {
  const Fault* fault = gravest_of(command);
  if (command.ok != imports.ok || (fault != nullptr && find_fault(imports.faults, *fault) == nullptr))
    return false;
  if (command.ok || (fault != nullptr && fault->is_error())) return fault != nullptr;
  if (command.exception.empty()) return command.signal != 0 && command.signal == imports.signal;
  return exception_lines(command.exception) == exception_lines(imports.exception);
}

}  // namespace

TrialSetup setup_for(const TargetOptions& options) {
  TrialSetup setup{.timeout = options.timeout,
                   .uses_ptrace = !options.no_ptrace,
                   .environment = environment(),
                   .profile = options.policy.profile};
  choose_subject(options, setup);
  setup.is_enforced = !options.policy.file.empty() || !options.policy.profile.empty() ||
                      is_guarded(environment()) || (!setup.python.empty() && is_enabled(setup.python));
  if (!setup.is_enforced) return setup;
  const policy::Discovered found = find_policy(options.policy);
  if (found.error && (!options.policy.file.empty() || !options.policy.profile.empty()))
    throw BadInput(found.error->what());
  if (!found.error && found.policy.named) setup.policy_file = found.policy.file;
  return setup;
}

std::string python_line(const TargetOptions& options, const TrialSetup& setup) {
  if (setup.python.empty()) return "";
  const bool is_chosen = !options.python.empty() || (setup.command.empty() && setup.stands_for.empty()) ||
                         options.arguments.at(0).ends_with(".py");
  if (!is_chosen) return setup.python + ", which the command runs";
  return setup.python + ", " + choose_python(options.python).reason;
}

bool may_be_tried(const TrialSetup& setup, const Trial& trial) {
  const auto may_try = [&](const Fix& fix) { return !trial.ok || setup.can_try(fix); };
  for (const Fault& fault : trial.faults) {
    if ((!trial.ok && fault.has_install()) || std::ranges::any_of(fault.fixes, may_try)) return true;
  }
  // A trial of another import order needs no fault, only an exception in an import. Its traceback then has
  // the frames of at least two modules.
  const std::string_view frame = ", in <module>";
  return trial.exception.find(frame) != trial.exception.rfind(frame);
}

FirstRun run_first(const TargetOptions& options, const TrialSetup& setup, const WatchOptions& watching) {
  const Trial asked = run_trial(setup, watching);
  FirstRun first{asked, setup, asked};
  if (setup.command.empty()) return first;
  TrialSetup& target = first.target;
  target.may_time_out = !asked.ok && !asked.timed_out;
  const bool was_python_known = !setup.python.empty() && !python_of_command(setup.command[0]).empty() &&
                                (is_python_itself(setup.command[0]) || options.python.empty());
  if (!was_python_known && !asked.interpreter.empty() && !options.arguments[0].ends_with(".py")) {
    take_python_of_command(options, asked.interpreter, target);
    target.is_enforced = target.is_enforced || is_enabled(target.python);
  }
  if (target.python.empty() || !may_be_tried(target, asked)) return first;
  const TrialSetup imports = imports_of_command(target, asked);
  if (imports.modules.empty()) return first;
  show_progress("running its imports alone: " + imports.subject());
  const Trial trial = run_trial(imports);
  return shows_the_same(asked, trial) ? FirstRun{asked, imports, trial} : first;
}

Faults faults_of_later_imports(const TrialSetup& target, const Trial& trial) {
  constexpr int kMostRuns = 6;
  Faults faults;
  TrialSetup rest = target;
  Trial last = trial;
  for (int runs = 0; runs < kMostRuns && !last.ok && !last.timed_out && !last.imports.empty(); ++runs) {
    // Those that worked stay, since a later one may need them first.
    const size_t failed = last.imports.size() - 1;
    if (failed + 1 >= rest.modules.size()) break;
    rest.modules.erase(rest.modules.begin() + static_cast<ptrdiff_t>(failed));
    show_progress("going on without " + last.imports.back().module);
    last = run_trial(rest);
    if (last.ok) break;
    for (const Fault& fault : last.faults) {
      if (fault.is_error()) add_fault(faults, fault);
    }
  }
  return faults;
}

}  // namespace torchguard::tool
