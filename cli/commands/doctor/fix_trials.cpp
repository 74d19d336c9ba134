#include "cli/commands/doctor/fix_trials.hpp"

#include "base/files.hpp"
#include "base/paths.hpp"
#include "cli/output.hpp"
#include "diagnose/faults/kinds.hpp"
#include "diagnose/fixes/switches.hpp"
#include "loader/elf_info.hpp"

namespace torchguard::cli {
namespace {

constexpr int kMostTrials = 16;
constexpr size_t kLongestChain = 4;

bool has_compiled_parts(const std::string& package) {
  return !base::expand_glob(base::escape_glob(package) + "/*.so").empty() ||
         !base::expand_glob(base::escape_glob(package) + "/*/*.so").empty();
}

bool can_be_tried(const trace::Fix& fix) {
  return !fix.env.empty() || !fix.import_first.empty() || fix.change_directory;
}

// The last fix of a chain works only with the others, so it is given with them.
trace::Fix all_in_one(const std::vector<trace::Fix>& fixes) {
  trace::Fix whole;
  base::Strings texts;
  for (const trace::Fix& fix : fixes) {
    texts.push_back(&fix == &fixes.back() ? fix.text : fix.text.substr(0, fix.text.find("  # ")));
    for (const auto& [name, value] : fix.env) whole.env[name] = value;
    if (!fix.import_first.empty()) whole.import_first = fix.import_first;
    whole.change_directory = whole.change_directory || fix.change_directory;
  }
  whole.text = base::join(texts, "; ");
  whole.verified = true;
  return whole;
}

}  // namespace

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
  std::erase_if(findings, [](const trace::Finding& finding) {
    return finding.is_note() && finding.code != trace::Code::redirected;
  });
  const trace::Process process{.arch = loader::machine_name(loader::kHostMachine),
                               .environment = setup.environment};
  for (trace::Fix& fix : diagnose::switches_for(error, process)) {
    if (findings.empty())
      findings.push_back({trace::Code::load_failed, trace::Severity::error, trial.last_error(),
                          trial.imports.back().module});
    std::vector<trace::Fix>& fixes = findings[0].fixes;
    if (std::none_of(fixes.begin(), fixes.end(),
                     [&](const trace::Fix& other) { return other.env == fix.env; }))
      fixes.push_back(std::move(fix));
  }
  return findings;
}

FixTrials::Fixes FixTrials::treat(std::vector<trace::Finding> findings, const Trial& trial,
                                  const TrialSetup& setup, const Fixes& applied) {
  Fixes cure;
  const auto position = std::ssize(findings_);
  for (trace::Finding& finding : findings) {
    for (trace::Fix& fix : finding.fixes) {
      if (!can_be_tried(fix) || finding.is_note() || trials_++ >= kMostTrials) continue;
      const Fixes steps = try_fix(finding, fix, trial, setup, applied, cure.empty());
      if (cure.empty()) cure = steps;
    }
    const auto rank = [](const trace::Fix& fix) {
      return fix.verified ? (*fix.verified ? 0 : fix.next_error.empty() ? 2 : 1) : 1;
    };
    std::stable_sort(finding.fixes.begin(), finding.fixes.end(),
                     [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  }
  findings_.insert(findings_.begin() + position, findings.begin(), findings.end());
  return cure;
}

FixTrials::Fixes FixTrials::try_fix(const trace::Finding& finding, trace::Fix& fix, const Trial& before,
                                    const TrialSetup& setup, Fixes applied, bool may_follow) {
  tell("trying: " + fix.text);
  const TrialSetup changed = setup.with(fix);
  const Trial trial = try_import(changed, false);
  std::vector<trace::Finding> remaining = findings_of(trial, changed);
  applied.push_back(fix);
  fix.verified = false;
  if (!trial.ok && (before.ok || trial.last_error() != before.last_error()))
    fix.next_error = trial.last_error();
  if (std::any_of(remaining.begin(), remaining.end(),
                  [&](const trace::Finding& other) { return other.same_as(finding); }))
    return {};
  if (trial.ok) {
    fix = all_in_one(applied);
    return applied;
  }
  std::erase_if(remaining, [&](const trace::Finding& other) {
    return !other.is_error() || std::any_of(findings_.begin(), findings_.end(),
                                            [&](const auto& known) { return known.same_as(other); });
  });
  return may_follow && !before.ok && applied.size() < kLongestChain
             ? treat(std::move(remaining), trial, changed, applied)
             : Fixes();
}

}  // namespace torchguard::cli
