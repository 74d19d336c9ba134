#include "base/files.hpp"
#include "base/paths.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/doctor/fix_trials.hpp"
#include "cli/launch/guard_environment.hpp"
#include "cli/output.hpp"
#include "installs/interpreter.hpp"

namespace torchguard::cli {
namespace {

struct DoctorOptions {
  std::string python;
  std::string format;
  int timeout = 300;
  base::Strings arguments;
};

struct Diagnosis {
  bool healthy = false;
  std::string python;
  std::vector<ImportResult> imports;
  std::vector<trace::Finding> findings;
  base::Strings cure;  // the fixes that together made the import work
  size_t libraries = 0;
  TORCHGUARD_FIELDS(healthy, python, imports, findings, cure, libraries)
};

void print_diagnosis(const Diagnosis& diagnosis, bool imported) {
  print(line("python: {}", diagnosis.python));
  for (const ImportResult& result : diagnosis.imports) {
    if (result.ok)
      print(line("ok:     {}{}  {}", result.module, result.version.empty() ? "" : " " + result.version,
                 result.file));
    if (!result.ok) print(line("FAILED: import {}", result.module));
    for (const std::string& warning : result.warnings)
      print(line("  warned: {}", base::replace_all(warning, "\n", " ").substr(0, 300)));
    for (const std::string& text : base::split(result.error, "\n")) print(line("  | {}", text));
  }
  for (const trace::Finding& finding : diagnosis.findings) {
    print("\n");
    print_finding(finding);
  }
  const bool explained = std::any_of(diagnosis.findings.begin(), diagnosis.findings.end(),
                                     [](const auto& finding) { return !finding.is_note(); });
  if (!diagnosis.cure.empty()) {
    print(imported ? "\nThe import works, and this removes the finding:\n"
                   : "\nThis made the import work:\n");
    for (const std::string& step : diagnosis.cure) print(line("  {}", step));
  } else if (imported) {
    print(line("{}: {} loaded.", diagnosis.healthy ? "Healthy" : "The import works, with the warnings above",
               base::count_of(diagnosis.libraries, "library", "libraries")));
  } else {
    print(explained ? "\nNothing that can be tried without changing the system cured it; see above.\n"
                    : "\nThis failure is not the loader's: no library failed to load.\n");
  }
}

int doctor(const DoctorOptions& options) {
  Diagnosis diagnosis;
  diagnosis.python = installs::find_python(options.python, environment());
  if (!base::exists(diagnosis.python))
    throw BadInput("there is no " + options.python + "; name the interpreter with --python");
  TrialSetup setup{diagnosis.python, options.timeout, environment(),
                   options.arguments.empty() ? base::Strings{"torch"} : options.arguments};
  for (const std::string& module : setup.modules) {
    if (module.empty() || module.starts_with('.') || module.ends_with(".py") ||
        module.find_first_of("/ ,") != std::string::npos) {
      throw BadInput("`" + module +
                     "` is not a module name; give names as `import` takes them, such as: torchguard doctor "
                     "torch torchvision");
    }
  }
  // The import is examined as the user has it: the guard changes no load unless they run under it.
  const bool guarded = is_guarded(environment());
  const std::string mode = base::value_of(environment(), "TORCHGUARD_MODE");
  if (mode == "off" || (mode.empty() && !guarded)) setup.environment["TORCHGUARD_MODE"] = "warn";

  const Trial trial = try_import(setup, true);
  diagnosis.imports = trial.imports;
  diagnosis.libraries = trial.libraries;
  FixTrials trials;
  for (const trace::Fix& fix : trials.treat(trial, setup)) diagnosis.cure.push_back(fix.text);
  diagnosis.findings = trials.findings();
  const auto& findings = diagnosis.findings;
  diagnosis.healthy = trial.ok && std::all_of(findings.begin(), findings.end(),
                                              [](const auto& finding) { return finding.is_note(); });
  if (options.format == "json") {
    print(trace::to_json(diagnosis));
  } else {
    print_diagnosis(diagnosis, trial.ok);
  }
  return trial.ok && std::none_of(findings.begin(), findings.end(),
                                  [](const auto& finding) { return finding.is_error(); })
             ? kFine
             : kFound;
}

}  // namespace

Command doctor_command() {
  return make_command(
      "doctor", "Import modules, explain a failure and try the fixes", doctor, [](DoctorOptions& o) {
        return OptionList{format_option(o.format),
                          python_option(o.python),
                          {"--timeout", "Seconds allowed for each attempt (default: 300)", &o.timeout},
                          {"MODULE", "Modules to import, in order (default: torch)", &o.arguments}};
      });
}

}  // namespace torchguard::cli
