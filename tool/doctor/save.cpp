#include "tool/doctor/save.hpp"

#include "tool/apply/hook.hpp"
#include "tool/cure/cure_policy.hpp"
#include "tool/diagnose/cures/policy_lines.hpp"
#include "tool/launch/supervision.hpp"
#include "tool/launch/terminal.hpp"
#include "tool/scan/environments.hpp"
#include "tool/scan/scan.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

// Without paths, as the file may be checked in.
std::string reason_for(const Faults& found) {
  Strings faults;
  for (const Fault& fault : found) {
    if (!fault.is_note() && fault.code != Code::crash_in_load)
      base::add_once(faults, base::name_of(fault.code) + " of " + base::base_name(fault.culprit));
  }
  return "proved by torchguard doctor to cure " + (faults.empty() ? "a crash" : base::list_some(faults));
}

// The variables and rules that the policy's lines come to.
Cure as_trial(const PolicyCure& held, const Cure& proved) {
  Cure cure;
  for (const SetVariable& set : proved.all<SetVariable>()) {
    if (set.name != "LD_LIBRARY_PATH") cure.changes.emplace_back(set);
  }
  for (const policy::Rule& rule : held.rules) cure.changes.emplace_back(AddRule{rule});
  return cure;
}

// What would stop loading, in the whole environment on paper; "" if nothing would.
std::string harm_of(const Cure& cure, const TrialSetup& setup) {
  if (setup.python.empty() || !objection_to_python(setup.python).empty()) return "";
  tell("checking that it harms no other package");
  policy::Policy policy = find_policy({setup.policy_file}, prefix_of(setup.python)).policy;
  const World now = world_of_a_start(setup.python, policy, setup.environment);
  const Scanned before = scan(setup.is_enforced ? now.under(policy) : now, {}, {});
  const auto presets =
      std::ranges::find_if(policy.rules, [](const policy::Rule& rule) { return !rule.preset.empty(); });
  std::vector<policy::Rule> added;
  for (const AddRule& add : cure.all<AddRule>())
    added.emplace_back(with_patterns(add.rule)).of_environment = true;
  policy.rules.insert(presets, added.begin(), added.end());
  const World cured = world_of_a_start(setup.python, policy, cure.applied_to(setup.environment));
  Strings packages;
  for (const auto& [package, file] : made_worse(before, scan(cured.under(policy), {}, {})))
    packages.push_back(package + " (" + base::base_name(file) + ")");
  return base::list_some(packages);
}

// Why these lines must not be written, or "". Nothing is changed to find that out.
std::string objection_to_saving(const PolicyCure& held, const Cure& proved, const TrialSetup& setup) {
  if (held.empty())
    return "this cure acts on the start of a program that another one starts, which a policy's rules cannot "
           "reach";
  const Cure cure = as_trial(held, proved);
  if (const std::string harm = harm_of(cure, setup); !harm.empty()) return "this cure would break " + harm;
  if (!proved.sets("LD_LIBRARY_PATH")) return "";
  tell("proving it as lines of a policy");
  const Trial trial = run_trial(setup.with(cure));
  return trial.ok ? "" : "as lines of a policy it does not work: " + trial.last_error();
}

// The last proof is a run as the user will make it. If that fails or is interrupted, all is taken back.
Saving write_and_prove(const PolicyCure& held, const std::string& reason, TrialSetup setup,
                       const std::string& team_file) {
  check_for_interruption();
  const SavedCure saved =
      save_cure(held, reason, setup.python.empty() ? python_if_any() : setup.python, team_file);
  Saving saving{.saved = true, .file = saved.file, .added = saved.added};
  std::optional<Enabling> enabling;
  const auto take_back = [&] {
    if (enabling) undo(*enabling);
    undo(saved);
  };
  try {
    if (team_file.empty()) enabling = enable_guard(setup.python);
    tell("proving the saved cure: " + setup.subject());
    setup.is_enforced = true;
    setup.policy_file.clear();
    const bool is_found = team_file.empty() || base::same_file(find_policy({}).file, saved.file);
    Trial proof = is_found ? run_as_the_user_would(setup, !team_file.empty()) : Trial();
    if (!proof.ok && !team_file.empty()) {
      saving.must_be_named = true;
      setup.policy_file = saved.file;
      proof = run_as_the_user_would(setup, true);
    }
    check_for_interruption();
    if (!proof.ok) {
      take_back();
      return {.why_not = "as lines of a policy it did not work, so they were taken out again: " +
                         proof.last_error()};
    }
  } catch (const std::exception&) {
    take_back();
    throw;
  }
  saving.enabled = enabling && !enabling->was_enabled;
  if (!saved.added.empty())
    saving.undo.push_back(saved.change.previous ? "take those lines out of " + saved.file
                                                : base::shell_words({"rm", saved.change.file}));
  if (saving.enabled)
    saving.undo.push_back(base::shell_words({"torchguard", "disable", "--python", setup.python}));
  return saving;
}

}  // namespace

Saving save(const CureTrials& trials, const TrialSetup& setup, const std::string& team_file) {
  constexpr size_t kMostCandidates = 2;
  Strings objections;
  for (const Cures& chain : trials.all_cures()) {
    if (!can_be_saved(chain, setup) || objections.size() == kMostCandidates) continue;
    const PolicyCure held = cure_as_policy(chain, setup);
    objections.push_back(objection_to_saving(held, whole_of(chain), setup));
    if (objections.back().empty())
      return write_and_prove(held, reason_for(trials.faults()), setup, team_file);
  }
  return {.why_not = objections.empty() ? "a policy cannot hold this cure" : objections[0]};
}

}  // namespace torchguard::tool
