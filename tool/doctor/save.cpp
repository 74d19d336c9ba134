#include "tool/doctor/save.hpp"

#include "tool/apply/hook.hpp"
#include "tool/doctor/cure_policy.hpp"
#include "tool/launch/terminal.hpp"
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

}  // namespace

Saving save(const CureTrials& trials, const TrialSetup& setup, const std::string& team_file) {
  if (!can_be_saved(trials.cure(), setup)) return {.why_not = "a policy cannot hold this cure"};
  const PolicyCure cure = cure_as_policy(trials.cure(), setup);
  if (cure.empty())
    return {.why_not = "this cure acts on a program's start, which a policy's rules cannot reach"};
  const SavedCure saved = save_cure(cure, reason_for(trials.faults()),
                                    setup.python.empty() ? python_if_any() : setup.python, team_file);
  std::optional<Enabling> enabling;
  const auto take_back = [&] {
    if (enabling) undo(*enabling);
    undo(saved);
  };
  TrialSetup plain = setup;
  try {
    if (team_file.empty()) enabling = enable_guard(setup.python);
    if (!team_file.empty()) plain.policy_file = saved.file;
    plain.is_enforced = true;
    tell("proving the saved cure: " + setup.subject());
    if (const Trial proof = run_as_the_user_would(plain); !proof.ok) {
      take_back();
      return {.why_not = "as lines of a policy it did not work, so they were taken out again: " +
                         proof.last_error()};
    }
  } catch (const std::exception&) {
    take_back();
    throw;
  }
  Saving saving{
      .saved = true, .file = saved.file, .added = saved.added, .enabled = enabling && !enabling->was_enabled};
  if (!saved.added.empty())
    saving.undo.push_back(saved.previous ? "take those lines out of " + saved.file
                                         : base::shell_words({"rm", saved.file}));
  if (saving.enabled)
    saving.undo.push_back(base::shell_words({"torchguard", "disable", "--python", setup.python}));
  return saving;
}

}  // namespace torchguard::tool
