// Runs a logged process again in the simulation, perhaps with a change of environment. No code runs.
// A fix that fails here is not offered.
#pragma once

#include <set>

#include "diagnose/evidence/evidence.hpp"
#include "loader/simulation.hpp"

namespace torchguard::diagnose {

struct Obstacles {
  base::Strings missing;  // libraries that are not found
  std::string other;      // the first of the other failures, in words

  bool none() const { return missing.empty() && other.empty(); }
};

class Replay {
 public:
  Replay(Evidence& evidence, const trace::Fix& fix);

  // The start, then the loads that succeeded and the closes, up to just before this event.
  void run_until(trace::EventId event);
  // Then `load` itself, and the calls that it leaves for later if it got as far as those.
  void run(const trace::Load& load);

  void open(const trace::Load& load, bool is_target);

  loader::Simulation& simulation() { return simulation_; }
  const loader::Failures& failures() const { return failures_; }
  Obstacles obstacles() const;

 private:
  void start(bool is_target);

  loader::ObjectPtr object_for(trace::ObjectId id) const;
  loader::Simulation::Checks checks_for(const loader::Prediction& prediction, bool is_target);
  void note(const loader::Failures& failures);
  void note_failing_calls(const loader::Simulation::Load& load);

  Evidence& evidence_;
  const trace::Log& log_;
  base::Environment environment_;
  loader::Search search_;
  loader::Simulation simulation_;
  std::set<base::FileId> logged_;
  bool differs_ = false;
  loader::Failures failures_;
};

Obstacles replay(Evidence& evidence, const trace::Load& load, const trace::Fix& fix);

// Those of `fixes` that get the load through, at most two.
std::vector<trace::Fix> that_work(Evidence& evidence, const trace::Load& load, std::vector<trace::Fix> fixes);

}  // namespace torchguard::diagnose
