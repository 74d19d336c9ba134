#include "tool/repair/transaction.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <filesystem>
#include "policy/environment_policy.hpp"
#include "tool/apply/file_change.hpp"
#include "tool/cure/cure_policy.hpp"
#include "tool/launch/supervision.hpp"
#include "tool/launch/terminal.hpp"
#include "tool/repair/installing.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

// In the environment, so that its files can be linked; or with the user's own packages, where those are all
// that can change.
std::string store_for(const std::string& python) {
  const installs::Interpreter interpreter = interpreter_at(python);
  const std::string own = base::real_path(interpreter.prefix) + "/.torchguard-repair";
  return base::exists(own) || can_write(own) || interpreter.user_site.empty()
             ? own
             : base::directory_name(interpreter.user_site) + "/.torchguard-repair";
}

}  // namespace

Transaction::Transaction(const std::string& python, int patience)
    : python_(python),
      prefix_(base::real_path(prefix_of(python))),
      store_(store_for(python)),
      pending_(store_ + "/pending"),
      last_(store_ + "/last"),
      lock_(base::open_for_reading(base::directory_name(python), O_DIRECTORY)) {
  for (int tenths = 0; flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tenths) {
    if (tenths == 10 * patience)
      throw BadInput("another repair is at work on " + prefix_ + "; this one has changed nothing");
    check_for_interruption();
    usleep(100'000);
  }
}

std::string Transaction::objection_to(const Plan& plan) const {
  for (const PlanStep& step : plan.steps) {
    if (step.is_setting()) continue;
    if (step.cure.all<Install>().back().installer.is_externally_managed)
      return prefix_ + " is externally managed";
    for (const std::string& place : {step.site.empty() ? prefix_ : step.site, store_}) {
      if (!can_write(place)) return place + " cannot be written";
    }
  }
  return can_write(store_) ? "" : prefix_ + " cannot be written";
}

Footprint Transaction::footprint_of(const Plan& plan) const {
  Footprint footprint;
  for (const PlanStep& step : plan.steps) {
    for (const StagedWheel& wheel : step.wheels) footprint.add(wheel.footprint(step.site));
    if (!step.is_setting() && step.wheels.empty())
      footprint.add(tool::footprint_of(step.cure.all<Install>().back().installer, prefix_));
  }
  if (plan.settings().empty()) return footprint;
  for (const policy::EnvironmentPolicy& place : policy::environment_policies(prefix_, environment()))
    footprint.add({.paths = {base::directory_name(place.file), base::real_path(place.file)}});
  for (const std::string& site : interpreter_at(python_).site_candidates)
    footprint.trees.push_back(site + "/[+_]torchguard[-_]*");
  return footprint;
}

Transaction::Result Transaction::change_and_prove(const Plan& plan) const {
  for (const PlanStep& step : plan.steps) {
    if (!step.is_setting()) tell("installing " + base::list_some(step.changes));
    for (const StagedWheel& wheel : step.wheels) wheel.put_into(step.site);
    for (const Install& install : step.wheels.empty() ? step.cure.all<Install>() : std::vector<Install>())
      run_installer(install);
  }
  Result result;
  // A setting is proved again on the real files, since a policy must name those.
  for (const TrialSetup& target : plan.settings().empty() ? std::vector<TrialSetup>() : plan.cured) {
    TrialSetup setup = target;
    setup.is_enforced = setup.is_enforced || !result.savings.empty();
    const Trial first = run_trial(setup);
    if (first.ok) continue;
    CureTrials trials(setup, [&](const Cures& chain) { return can_be_saved(chain, setup); });
    trials.treat(first);
    const Saving& saving = result.savings.emplace_back(save(trials, setup, ""));
    if (!saving.saved) return {saving.why_not};
  }
  for (const TrialSetup& target : plan.cured) {
    tell("proving it in the real environment: " + target.subject());
    if (const Trial proof = run_as_the_user_would(target, false); !proof.ok)
      return {target.subject() + " still fails: " + proof.last_error()};
  }
  return result;
}

Transaction::Result Transaction::apply(const Plan& plan) const {
  Result result;
  try {
    pending_.take(footprint_of(plan));
    result = change_and_prove(plan);
    check_for_interruption();
    if (result.failure.empty()) {
      pending_.seal();
      last_.discard();
      std::filesystem::rename(store_ + "/pending", store_ + "/last");
      return result;
    }
  } catch (const std::exception& error) {
    result = {error.what()};
  }
  try {
    pending_.exists() ? static_cast<void>(pending_.restore()) : pending_.discard();
    rmdir(store_.c_str());
  } catch (const std::exception& error) {
    throw BadInput(result.failure + "; it could not all be taken back (" + error.what() +
                   "), so run `torchguard repair --undo`");
  }
  return result;
}

size_t Transaction::undo() const {
  const Snapshot& snapshot = pending_.exists() ? pending_ : last_;
  if (!snapshot.exists()) return 0;
  if (const Strings files = snapshot.collisions(); !files.empty())
    throw BadInput("nothing was undone, because files of the repair have changed since: " +
                   base::list_some(files));
  const size_t count = snapshot.restore();
  rmdir(store_.c_str());
  return count;
}

}  // namespace torchguard::tool
