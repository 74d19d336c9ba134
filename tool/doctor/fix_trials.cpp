#include "tool/doctor/fix_trials.hpp"

#include "tool/doctor/trial_findings.hpp"
#include "tool/launch/terminal.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::cli {
namespace {

constexpr size_t kLongestChain = 4;

// The last fix of a chain works only with the others, so it is given with them.
trace::Fix all_in_one(const Cure& fixes) {
  trace::Fix whole;
  base::Strings texts;
  for (const trace::Fix& fix : fixes) {
    texts.push_back(&fix == &fixes.back() ? fix.text : fix.text.substr(0, fix.text.find("  # ")));
    for (const auto& [name, value] : fix.env) whole.env[name] = value;
    if (!fix.import_first.empty()) whole.import_first = fix.import_first;
    whole.policy += fix.policy;
    whole.change_directory = whole.change_directory || fix.change_directory;
  }
  whole.text = base::join(texts, "; ");
  whole.verified = true;
  return whole;
}

template <class Test>
bool has_finding(const std::vector<trace::Finding>& findings, const Test& test) {
  return std::any_of(findings.begin(), findings.end(), test);
}

bool is_a_clash(const trace::Finding& finding) { return finding.code == trace::Code::symbol_clash; }

// A crash repeats in words the fix of the clash that it names, but only the clash's says how the trial went.
void drop_repeated_fixes(std::vector<trace::Finding>& findings) {
  for (trace::Finding& finding : findings) {
    const auto is_its_source = [&](const trace::Finding& other) {
      return is_a_clash(other) && !other.fixes.empty() && other.fixes[0].text == finding.fixes[0].text;
    };
    if (finding.code == trace::Code::crash_in_load && !finding.fixes.empty() &&
        has_finding(findings, is_its_source))
      finding.fixes.clear();
  }
}

void put_proved_first(std::vector<trace::Fix>& fixes) {
  const auto rank = [](const trace::Fix& fix) {
    return fix.verified ? (*fix.verified ? 0 : fix.next_error.empty() ? 2 : 1) : 1;
  };
  std::stable_sort(fixes.begin(), fixes.end(),
                   [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
}

}  // namespace

void FixTrials::treat(const Trial& first) {
  std::vector<trace::Finding> findings = findings_of(first, setup_);
  const auto has_a_trial = [&](const trace::Finding& finding) {
    return std::any_of(finding.fixes.begin(), finding.fixes.end(),
                       [&](const auto& fix) { return setup_.can_try(fix); });
  };
  // A command may fail by chance, or only until its first run has left a file behind.
  is_erratic_ =
      !setup_.command.empty() && !first.ok && has_finding(findings, has_a_trial) && !fails_again(first);
  treat(std::move(findings), {setup_, first, {}});
  if (cure_.empty()) try_other_order(first);

  // Where it crashed is beside the point once the reason is known.
  const auto is_the_reason = [](const trace::Finding& other) {
    return other.is_error() && other.code != trace::Code::crash;
  };
  const bool has_reason = !cure_.empty() && has_finding(findings_, is_the_reason);
  std::erase_if(findings_, [&](const trace::Finding& finding) {
    const bool has_failed_fix = !finding.fixes.empty() && finding.fixes[0].verified != true;
    return is_suspicion(finding) || (has_reason && finding.tentative && is_a_clash(finding)) ||
           (has_reason && finding.code == trace::Code::crash && (finding.fixes.empty() || has_failed_fix));
  });
  const auto is_symptom = [](const trace::Finding& finding) {
    return finding.code == trace::Code::crash_in_load && finding.fixes.empty();
  };
  std::stable_sort(findings_.begin(), findings_.end(), [&](const trace::Finding& a, const trace::Finding& b) {
    return std::pair(!a.is_error(), is_symptom(a)) < std::pair(!b.is_error(), is_symptom(b));
  });
}

bool FixTrials::fails_again(const Trial& first) {
  return first.timed_out ||
         !run(setup_, "the same again, to see that it fails every time").value_or(Trial()).ok;
}

std::optional<Trial> FixTrials::run(const TrialSetup& setup, const std::string& purpose) {
  if (is_erratic_ || runs_ == most_runs(setup)) return std::nullopt;
  ++runs_;
  tell(setup.command.empty() ? "trying: " + purpose : fmt::format("run {}, trying: {}", runs_, purpose));
  return run_trial(setup);
}

void FixTrials::treat(std::vector<trace::Finding> findings, const Stage& stage) {
  const auto position = std::ssize(findings_);
  drop_repeated_fixes(findings);
  // A switch that avoids a crash is tried last, since it may only hide the cause.
  const auto is_cause = [](const trace::Finding& finding) { return finding.code != trace::Code::crash; };
  std::stable_partition(findings.begin(), findings.end(), is_cause);
  for (trace::Finding& finding : findings) {
    for (trace::Fix& fix : finding.fixes) {
      const bool is_worth_it = finding.tentative || !is_cause(finding) ? cure_.empty() : !finding.is_note();
      if (!is_worth_it || !stage.setup.can_try(fix)) continue;
      try_fix(finding, fix, stage);
      if (is_suspicion(finding)) break;  // its other fixes would show the same
    }
    put_proved_first(finding.fixes);
  }
  findings_.insert(findings_.begin() + position, findings.begin(), findings.end());
}

void FixTrials::try_fix(trace::Finding& finding, trace::Fix& fix, const Stage& stage) {
  const TrialSetup changed = stage.setup.with(fix);
  const std::optional<Trial> trial = run(changed, fix.text);
  if (!trial || !trial->is_valid) return;
  const Trial& before = stage.trial;
  std::vector<trace::Finding> remaining = findings_of(*trial, changed);
  Cure applied = stage.applied;
  applied.push_back(fix);
  fix.verified = false;
  if (!trial->ok && (before.ok || trial->last_error() != before.last_error()))
    fix.next_error = trial->last_error();
  if (has_finding(remaining, [&](const trace::Finding& other) { return other.same_as(finding); })) return;
  if (trial->ok) {
    fix = all_in_one(applied);
    if (!before.ok) trace::make_certain(finding);
    if (cure_.empty() || (!is_settled() && is_preferred_(applied))) cure_ = applied;
    return;
  }
  std::erase_if(remaining, [&](const trace::Finding& other) {
    const bool is_known =
        has_finding(findings_, [&](const auto& known) { return known.same_as(other); }) ||
        has_finding(before.findings, [&](const auto& known) { return known.same_as(other); });
    return is_known || !(other.is_error() || (is_a_clash(other) && !other.is_note()));
  });
  if (!is_settled() && !before.ok && !finding.is_note() && applied.size() < kLongestChain)
    treat(std::move(remaining), {changed, *trial, applied});
  // It fails in the same way without the clash, and no chain from there cured it, so that was not the reason.
  if (is_a_clash(finding) && finding.tentative && fix.next_error.empty() && cure_.empty())
    finding.severity = trace::Severity::note;
}

// Whatever the cause, a module that fails after others may work before them.
void FixTrials::try_other_order(const Trial& first) {
  const std::vector<ImportResult>& imports = first.steps.imports;
  if (first.ok || first.timed_out || imports.size() < 2) return;
  trace::Fix fix{.text = "import " + imports.back().module + " before " + imports[0].module,
                 .import_first = imports.back().module};
  const auto has_tried_it = [&](const trace::Finding& finding) {
    return std::any_of(finding.fixes.begin(), finding.fixes.end(), [&](const trace::Fix& other) {
      return other.import_first == fix.import_first && other.verified;
    });
  };
  if (has_finding(findings_, has_tried_it) || !run(setup_.with(fix), fix.text).value_or(Trial()).ok) return;
  fix.verified = true;
  cure_ = {fix};
  if (findings_.empty() || findings_[0].is_note()) {
    findings_.insert(
        findings_.begin(),
        {trace::Code::load_failed, trace::Severity::error,
         imports.back().module + " fails only when it is imported after the others", imports.back().module});
  }
  findings_[0].fixes.insert(findings_[0].fixes.begin(), fix);
}

}  // namespace torchguard::cli
