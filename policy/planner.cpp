#include "policy/planner.hpp"

#include "base/paths.hpp"

namespace torchguard::policy {
namespace {

using trace::Action;

std::string refusal_text(const trace::Decision& decision) {
  return decision.name +
         ": refused by torchguard: " + (decision.found.empty() ? "" : "found " + decision.found + ", but ") +
         decision.why + " (" + decision.rule + ")" + (decision.reason.empty() ? "" : ": " + decision.reason);
}

trace::Decision decide(const loader::Resolution& resolution, const Ruling& ruling, const Breach& breach,
                       Action action) {
  const loader::Candidate* last = resolution.search.last();
  trace::Decision decision;
  decision.action = action;
  decision.name = resolution.name;
  decision.requester = resolution.requester->path;
  decision.found = ruling.found;
  decision.found_by = ruling.already_loaded ? trace::Step::loaded
                      : last != nullptr     ? last->place.step
                                            : trace::Step::none;
  decision.chosen = ruling.chosen;
  decision.why = breach.why;
  decision.rule = breach.rule->place;
  decision.preset = breach.rule->preset;
  decision.reason = breach.rule->reason;
  decision.rule_unusable = ruling.rule_unusable;
  return decision;
}

// Nothing if there is no decision to log: a preset's library was not found, and is not supplied.
std::optional<Action> action_for(const Ruling& ruling, const Breach& breach, bool enforces, bool fixed_path) {
  if (enforces && !ruling.chosen.empty() && !ruling.already_loaded && !fixed_path) return Action::redirected;
  const bool from_file = breach.rule->preset.empty();
  if (!from_file && ruling.found.empty()) return std::nullopt;
  return enforces && from_file ? Action::refused : Action::allowed;
}

}  // namespace

std::vector<trace::Decision> Planner::pin(Plan& plan, const Predict& predict) {
  loader::Pins pins;
  std::vector<trace::Decision> rest;
  for (size_t pinned = 0;; pinned = pins.size()) {
    rest.clear();
    for (trace::Decision& decision : round(plan.prediction, pins, plan.distrusted)) {
      if (decision.action == Action::redirected) pins[decision.name] = decision.chosen;
      (decision.action == Action::redirected ? plan.decisions : rest).push_back(std::move(decision));
    }
    if (pins.size() == pinned) return rest;
    plan.prediction = predict(pins);
  }
}

void Planner::plan_start(Plan& plan, const Predict& predict) {
  pin(plan, predict);
  // A pin comes too late for a name that a preload or the loader itself answers to.
  std::erase_if(plan.decisions, [&](const trace::Decision& decision) {
    return std::ranges::none_of(plan.prediction, [&](const loader::Resolution& resolution) {
      return resolution.name == decision.name && resolution.step() == loader::Step::policy;
    });
  });
  plan.redirects = !plan.decisions.empty();
}

void Planner::plan(Plan& plan, const Predict& predict) {
  std::vector<trace::Decision> rest = pin(plan, predict);
  const auto is_refusal = [](const trace::Decision& decision) { return decision.action == Action::refused; };
  if (const auto refused = std::find_if(rest.begin(), rest.end(), is_refusal); refused != rest.end()) {
    plan.refusal = refusal_text(*refused);
    plan.decisions.clear();  // nothing is loaded, so nothing is redirected
    std::erase_if(rest, std::not_fn(is_refusal));
  }
  plan.redirects = !plan.decisions.empty();
  plan.decisions.insert(plan.decisions.end(), rest.begin(), rest.end());
}

std::vector<trace::Decision> Planner::objections(const loader::Prediction& prediction) {
  base::Strings distrusted;
  return round(prediction, {}, distrusted);
}

std::vector<trace::Decision> Planner::round(const loader::Prediction& prediction, const loader::Pins& pins,
                                            base::Strings& distrusted) {
  std::vector<trace::Decision> decisions;
  std::set<const loader::Object*> replaced;  // what they need no longer matters
  for (const loader::Resolution& resolution : prediction) {
    if (replaced.contains(resolution.requester.get())) {
      if (resolution.fresh) replaced.insert(resolution.object.get());
      continue;
    }
    const bool is_program = resolution.object == resolution.requester && resolution.fresh;
    if (is_program || pins.contains(resolution.name) ||
        !names_library(policy_.rules, base::base_name(resolution.name)))
      continue;
    const Ruling ruling = judge_.rule_on(resolution, prediction);
    if (!ruling.distrusted.empty()) base::add_once(distrusted, ruling.distrusted);
    if (!ruling.breach) continue;
    // An original's DT_NEEDED path would still be opened after its twin's.
    const bool fixed_path = base::contains(resolution.name, "/") && &resolution != prediction.data();
    const std::optional<Action> action = action_for(ruling, *ruling.breach, enforces_, fixed_path);
    if (!action) continue;
    decisions.push_back(decide(resolution, ruling, *ruling.breach, *action));
    if (*action == Action::redirected && resolution.fresh) replaced.insert(resolution.object.get());
  }
  return decisions;
}

std::optional<trace::Decision> Planner::review(const trace::Object& record, const loader::ObjectPtr& object,
                                               loader::Search& search) {
  const std::string& name = record.name;
  const loader::ObjectPtr parent = object->parent.lock();
  loader::Resolution resolution{
      base::base_name(name), parent ? parent : search.executable(), object, false, {}};
  resolution.search.winner = {object->path, search.place_of(object->path, name, *resolution.requester),
                              nullptr};
  const Ruling ruling = judge_.rule_on(resolution, {});
  // A preset respects a preload, and a file that is linked by its path.
  const bool was_chosen = record.role == trace::Role::preload || record.step == trace::Step::path;
  if (!ruling.breach || (record.at_start() && was_chosen && !ruling.breach->rule->preset.empty()))
    return std::nullopt;
  trace::Decision decision = decide(resolution, ruling, *ruling.breach, Action::allowed);
  decision.found_by = record.found_by;
  return decision;
}

}  // namespace torchguard::policy
