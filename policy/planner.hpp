// Turns the judge's rulings on one load into decisions: redirect, refuse, or let it through and say so.
//
// A redirect is a pin: a name that is taken from a given path instead of being searched for.
#pragma once

#include "policy/judge.hpp"
#include "trace/records.hpp"

namespace torchguard::policy {

struct Plan {
  loader::Prediction prediction;  // with the pins applied
  std::vector<trace::Decision> decisions;
  base::Strings distrusted;  // lines about copies that the policy was not trusted to supply
  std::string refusal;       // the text for dlerror
  bool redirects = false;
};

class Planner {
 public:
  Planner(const Policy& policy, Judge& judge, bool enforces)
      : policy_(policy), judge_(judge), enforces_(enforces) {}

  // A pin changes everything below it, so the load is predicted again until a round adds none.
  using Predict = std::function<loader::Prediction(const loader::Pins&)>;
  void plan(Plan& plan, const Predict& predict);

  // For a program's start, which nothing can refuse: the decisions are the redirects alone, and the shim
  // judges the rest once it is loaded.
  void plan_start(Plan& plan, const Predict& predict);

  // What the first round would decide, for a load that has already happened or never will.
  std::vector<trace::Decision> objections(const loader::Prediction& prediction);

  // For an object that came without a plan: at start, or behind the hooks' back.
  std::optional<trace::Decision> review(const trace::Object& record, const loader::ObjectPtr& object,
                                        loader::Search& search);

 private:
  // Adds the redirects to the plan, and returns the other decisions.
  std::vector<trace::Decision> pin(Plan& plan, const Predict& predict);
  std::vector<trace::Decision> round(const loader::Prediction& prediction, const loader::Pins& pins,
                                     base::Strings& distrusted);

  const Policy& policy_;
  Judge& judge_;
  bool enforces_;
};

}  // namespace torchguard::policy
