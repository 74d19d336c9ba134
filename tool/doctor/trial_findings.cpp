#include "tool/doctor/trial_findings.hpp"

#include "base/files.hpp"
#include "base/paths.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/switches.hpp"
#include "loader/elf_info.hpp"

namespace torchguard::cli {
namespace {

bool has_compiled_parts(const std::string& package) {
  return !base::expand_glob(base::escape_glob(package) + "/*.so").empty() ||
         !base::expand_glob(base::escape_glob(package) + "/*/*.so").empty();
}

}  // namespace

std::vector<trace::Finding> findings_of(const Trial& trial, const TrialSetup& setup) {
  std::vector<trace::Finding> findings = trial.findings;
  const std::string& error = trial.exception;
  for (const Shadow& shadow : trial.steps.shadows) {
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
  if (!trial.steps.other_python.empty()) {
    findings.insert(findings.begin(),
                    diagnose::built_for_another_python(trial.steps.other_python, trial.steps.python_version,
                                                       setup.python));
  }
  std::erase_if(findings, [](const trace::Finding& finding) {
    return finding.is_note() && finding.code != trace::Code::redirected &&
           !(is_suspicion(finding) && finding.code == trace::Code::symbol_clash);
  });
  const trace::Process process{.arch = loader::machine_name(loader::kHostMachine),
                               .environment = setup.environment};
  for (trace::Fix& fix : diagnose::switches_for(error, process)) {
    if (findings.empty())
      findings.push_back({trace::Code::load_failed, trace::Severity::error, trial.last_error(),
                          setup.command.empty() ? trial.steps.imports.back().module : setup.command[0]});
    std::vector<trace::Fix>& fixes = findings[0].fixes;
    if (std::none_of(fixes.begin(), fixes.end(),
                     [&](const trace::Fix& other) { return other.env == fix.env; }))
      fixes.push_back(std::move(fix));
  }
  return findings;
}

}  // namespace torchguard::cli
