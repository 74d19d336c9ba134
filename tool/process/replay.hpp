// Runs a logged process again in the simulation, perhaps with a change of environment. No code runs.
// A fix that fails here is not offered.
#pragma once

#include <set>

#include "tool/process/process.hpp"
#include "loader/simulation.hpp"

namespace torchguard::diagnose {

struct Obstacles {
  base::Strings missing;  // libraries that are not found
  std::string other;      // the first of the other failures, in words
  base::Strings swapped;  // files that it would replace, though they are not at fault

  bool none() const { return missing.empty() && other.empty() && swapped.empty(); }
};

class Replay {
 public:
  // `at_fault` is the file that the fix is meant to replace, if any.
  Replay(Evidence& evidence, const trace::Fix& fix, std::string at_fault = "");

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
  void note_swaps(const loader::Prediction& prediction);
  void note_failing_calls(const loader::Simulation::Load& load);

  Evidence& evidence_;
  const trace::Log& log_;
  base::Environment environment_;
  loader::Search search_;
  loader::Simulation simulation_;
  std::set<base::FileId> logged_;
  bool differs_ = false;
  loader::Failures failures_;
  std::string at_fault_;
  std::map<std::string, std::pair<std::string, std::string>> in_use_;  // the path and build of each name
  base::Strings swapped_;
};

Obstacles replay(Evidence& evidence, const trace::Load& load, const trace::Fix& fix,
                 const std::string& at_fault = "");

// Those of `fixes` that get the load through and swap nothing else, at most two.
std::vector<trace::Fix> that_work(Evidence& evidence, const trace::Load& load, std::vector<trace::Fix> fixes,
                                  const std::string& at_fault = "");

}  // namespace torchguard::diagnose
