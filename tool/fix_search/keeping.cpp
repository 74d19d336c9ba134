#include "tool/fix_search/keeping.hpp"

#include "tool/fix_search/fix_policy.hpp"

namespace torchguard::tool {

Fix settings_among(const PlanSteps& steps) {
  Fix settings;
  for (const PlanStep& step : steps) {
    if (step.is_setting()) settings = settings.followed_by(step.fix);
  }
  return settings;
}

Keeping judge_keeping(Stage& stage, const TrialSetup& base, Position end, size_t earlier,
                      bool is_to_be_kept) {
  const Fix settings = settings_among({end.steps.begin() + static_cast<ptrdiff_t>(earlier), end.steps.end()});
  Keeping keeping{.end = std::move(end), .in_force = settings};
  if (settings.empty()) return keeping;
  const PlanSteps& steps = keeping.end.steps;
  if (is_to_be_kept && !can_be_saved(settings, base)) {
    keeping.why_unkept = "a policy cannot hold this fix";
  } else if (is_to_be_kept && !keeping.end.is_tried) {
    keeping.why_unkept = "only a trial can show which lines of a policy this comes to";
  } else if (is_to_be_kept) {
    keeping.held = stage.as_policy(steps, base, settings);
    if (keeping.held.empty())
      keeping.why_unkept =
          "this fix acts on the start of a program that another one starts, which a policy's rules cannot "
          "reach";
  }
  const bool is_held = !keeping.held.empty();
  if (is_held) keeping.in_force = as_trial(keeping.held, settings);
  TrialSetup kept = base.with(keeping.in_force);
  kept.is_enforced = kept.is_enforced || is_held;

  stage.show("checking that it harms no other package");
  keeping.harm = harm_between(stage.scan(steps, base), stage.scan(steps, kept));
  if (!keeping.harm.empty() && (is_held || keeping.why_unkept.empty()))
    keeping.why_unkept = "this fix would break " + keeping.harm;
  if (!keeping.harm.empty() || !is_held || !settings.sets("LD_LIBRARY_PATH")) return keeping;

  stage.show("proving it as lines of a policy");
  if (const Trial trial = stage.run(steps, kept); !trial.ok)
    return {keeping.end, {}, settings, "as lines of a policy it does not work: " + trial.last_error()};
  return keeping;
}

}  // namespace torchguard::tool
