#include "tool/fix_search/checked_chain.hpp"

#include "tool/fix_search/fix_policy.hpp"

namespace torchguard::tool {
namespace {

// Gives the chain its lines of a policy, or the reason why it can have none.
void convert_to_policy(Stage& stage, const TrialSetup& base, const Fix& settings, CheckedChain& chain) {
  if (!can_be_saved(settings, base)) {
    chain.why_not_saved = "a policy cannot hold this fix";
    return;
  }
  if (!chain.end.is_tried) {
    chain.why_not_saved = "only a trial can show which lines of a policy this comes to";
    return;
  }
  chain.held = stage.as_policy(chain.end.steps, base, settings);
  if (chain.held.empty())
    chain.why_not_saved =
        "this fix acts on the start of a program that another one starts, which a policy's rules cannot "
        "reach";
}

}  // namespace

Fix settings_among(const PlanSteps& steps) {
  Fix settings;
  for (const PlanStep& step : steps) {
    if (step.is_setting()) settings = settings.followed_by(step.fix);
  }
  return settings;
}

CheckedChain check_chain(Stage& stage, const TrialSetup& base, SearchState end, size_t earlier,
                         bool is_to_be_saved) {
  const Fix settings = settings_among({end.steps.begin() + static_cast<ptrdiff_t>(earlier), end.steps.end()});
  CheckedChain chain{.end = std::move(end), .in_force = settings};
  if (settings.empty()) return chain;
  const PlanSteps& steps = chain.end.steps;
  if (is_to_be_saved) convert_to_policy(stage, base, settings, chain);
  const bool is_held = !chain.held.empty();
  if (is_held) chain.in_force = as_trial(chain.held, settings);
  TrialSetup kept = base.with(chain.in_force);
  kept.is_enforced = kept.is_enforced || is_held;

  stage.show("checking that it harms no other package");
  chain.harm = harm_between(stage.scan(steps, base), stage.scan(steps, kept));
  if (!chain.harm.empty() && (is_held || chain.why_not_saved.empty()))
    chain.why_not_saved = "this fix would break " + chain.harm;
  if (!chain.harm.empty() || !is_held || !settings.sets("LD_LIBRARY_PATH")) return chain;

  stage.show("trying it as lines of a policy");
  if (const Trial trial = stage.run(steps, kept); !trial.ok)
    return {chain.end, {}, settings, "as lines of a policy it does not work: " + trial.last_error()};
  return chain;
}

}  // namespace torchguard::tool
