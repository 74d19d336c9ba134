#include "base/files.hpp"
#include "base/paths.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/doctor/trial.hpp"
#include "cli/launch/guard_environment.hpp"
#include "cli/output.hpp"
#include "diagnose/diagnose.hpp"
#include "diagnose/faults/kinds.hpp"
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

bool has_compiled_parts(const std::string& package) {
  return !base::expand_glob(base::escape_glob(package) + "/*.so").empty() ||
         !base::expand_glob(base::escape_glob(package) + "/*/*.so").empty();
}

// The findings that bear on this trial.
std::vector<trace::Finding> findings_of(const Trial& trial, const TrialSetup& setup) {
  std::vector<trace::Finding> findings = trial.findings;
  const std::string error = trial.ok ? "" : trial.imports.back().error;
  for (const Shadow& shadow : trial.shadows) {
    // A checkout that was built in place is used on purpose.
    const bool lacks_parts = has_compiled_parts(shadow.installed) && !has_compiled_parts(shadow.found);
    const auto is_it = [&](const std::string& module) {
      return base::split(module, ".")[0] == shadow.module;
    };
    const bool asked_for = std::any_of(setup.modules.begin(), setup.modules.end(), is_it);
    if (!(lacks_parts && asked_for) && !base::contains(error, shadow.found) && !(lacks_parts && !trial.ok))
      continue;
    findings.insert(findings.begin(),
                    diagnose::shadowed_package(shadow.module, shadow.found, shadow.installed,
                                               base::directory_name(shadow.found), setup.environment));
    if (trial.ok) findings.front().severity = trace::Severity::warning;
  }
  if (!trial.other_python.empty()) {
    findings.insert(findings.begin(), diagnose::built_for_another_python(trial.other_python,
                                                                         trial.python_version, trial.python));
  }
  // Here the exception is known, so a probe that merely came last before it can be told apart.
  const bool about_loading =
      (base::contains(error, "ImportError") && !base::contains(error, "cannot import name")) ||
      base::contains(error, "OSError") || base::contains(error, "RuntimeError");
  std::erase_if(findings, [&](const trace::Finding& finding) {
    const bool is_probe = finding.code == trace::Code::missing_library && !about_loading &&
                          !base::contains(error, base::library_stem(finding.culprit));
    return (finding.is_note() && finding.code != trace::Code::redirected) || is_probe;
  });
  return findings;
}

bool can_be_tried(const trace::Fix& fix) {
  return !fix.env.empty() || !fix.import_first.empty() || fix.change_directory;
}

class FixTrials {
 public:
  explicit FixTrials(Diagnosis& diagnosis) : diagnosis_(diagnosis) {}

  // Tries each fix. One that removes its finding and uncovers another fault is followed up. Returns the
  // fixes that together cure the import, and adds the findings to the diagnosis.
  base::Strings treat(std::vector<trace::Finding> findings, const TrialSetup& setup, int depth) {
    base::Strings cure;
    const size_t position = diagnosis_.findings.size();
    for (trace::Finding& finding : findings) {
      for (trace::Fix& fix : finding.fixes) {
        if (!can_be_tried(fix) || finding.is_note() || trials_++ >= kMostTrials) continue;
        const base::Strings steps = try_fix(finding, fix, setup, cure.empty() ? depth : kDeepest);
        fix.verified = !steps.empty();
        if (cure.empty()) cure = steps;
      }
      std::stable_partition(finding.fixes.begin(), finding.fixes.end(),
                            [](const trace::Fix& fix) { return fix.verified.value_or(true); });
      std::stable_partition(finding.fixes.begin(), finding.fixes.end(),
                            [](const trace::Fix& fix) { return fix.verified.value_or(false); });
    }
    diagnosis_.findings.insert(diagnosis_.findings.begin() + static_cast<ptrdiff_t>(position),
                               findings.begin(), findings.end());
    return cure;
  }

 private:
  static constexpr int kMostTrials = 16;
  static constexpr int kDeepest = 3;

  base::Strings try_fix(const trace::Finding& finding, const trace::Fix& fix, const TrialSetup& setup,
                        int depth) {
    tell("trying: " + fix.text);
    const TrialSetup changed = setup.with(fix);
    const Trial trial = try_import(changed, false);
    std::vector<trace::Finding> remaining = findings_of(trial, changed);
    if (std::any_of(remaining.begin(), remaining.end(),
                    [&](const trace::Finding& other) { return other.same_as(finding); }))
      return {};
    if (trial.ok) return {fix.text};
    std::erase_if(remaining, [&](const trace::Finding& other) {
      return !other.is_error() || std::any_of(diagnosis_.findings.begin(), diagnosis_.findings.end(),
                                              [&](const auto& known) { return known.same_as(other); });
    });
    base::Strings rest = depth < kDeepest ? treat(std::move(remaining), changed, depth + 1) : base::Strings();
    if (!rest.empty()) rest.insert(rest.begin(), fix.text);
    return rest;
  }

  Diagnosis& diagnosis_;
  int trials_ = 0;
};

void print_diagnosis(const Diagnosis& diagnosis, bool imported) {
  print(line("python: {}", diagnosis.python));
  for (const ImportResult& result : diagnosis.imports) {
    if (result.ok)
      print(line("ok:     {}{}  {}", result.module, result.version.empty() ? "" : " " + result.version,
                 result.file));
    if (!result.ok) print(line("FAILED: import {}", result.module));
    for (const std::string& text : base::split(result.error, "\n")) print(line("  | {}", text));
  }
  for (const trace::Finding& finding : diagnosis.findings) {
    print("\n");
    print_finding(finding);
  }
  const bool explained = std::any_of(diagnosis.findings.begin(), diagnosis.findings.end(),
                                     [](const auto& finding) { return finding.is_error(); });
  if (!diagnosis.cure.empty()) {
    print(imported ? "\nThe import works, and this removes the finding:\n"
                   : "\nThis made the import work:\n");
    for (const std::string& step : diagnosis.cure) print(line("  {}", step));
  } else if (imported) {
    print(line("{}: {} loaded.", diagnosis.healthy ? "Healthy" : "The import works",
               base::count_of(diagnosis.libraries, "library", "libraries")));
  } else {
    print(explained ? "\nNothing that can be tried without changing the system cured it; see above.\n"
                    : "\nThis failure is not the loader's: no library failed to load.\n");
  }
}

int doctor(const DoctorOptions& options) {
  Diagnosis diagnosis;
  diagnosis.python = installs::find_program(options.python, environment());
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
  diagnosis.cure = FixTrials(diagnosis).treat(findings_of(trial, setup), setup, 0);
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
