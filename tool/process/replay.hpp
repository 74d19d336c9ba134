// Runs a process again in the simulation, perhaps with other variables. A fix that fails here is not offered.
#pragma once

#include "tool/process/simulated_run.hpp"

namespace torchguard::tool {

struct Obstacles {
  Strings missing;    // libraries that are not found
  std::string other;  // the first of the other failures, in words
  Strings swapped;    // files that it would replace, though they are not at fault

  bool none() const { return missing.empty() && other.empty() && swapped.empty(); }
};

class Replay {
 public:
  // `at_fault` is the file that the variables are meant to replace, if any.
  Replay(Process& process, const base::Environment& variables, std::string at_fault = "");

  // The start, then the loads that succeeded and the closes, up to just before this event.
  void run_until(trace::EventId event);
  // The same up to `load`, and then that load. If it succeeded in the log, its lazy calls are checked too.
  void run(const trace::Load& load);

  void open(const trace::Load& load, bool is_target);

  loader::Simulation& simulation() { return run_.simulation(); }
  const loader::Failures& failures() const { return failures_; }
  Obstacles obstacles() const;

 private:
  void start(bool is_target);
  loader::Pins start_pins() const;
  std::vector<loader::ObjectPtr> added_preloads();

  loader::ObjectPtr object_for(trace::ObjectId id);
  Checks checks_for(const loader::Prediction& prediction, bool is_target);
  void note(const loader::Failures& failures);
  std::optional<std::string> file_replaced_by(const loader::Resolution& resolution, bool is_root) const;
  void note_swaps(const loader::Prediction& prediction);
  void note_failing_calls(const SimulatedLoad& load);

  Process& process_;
  const trace::Log& log_;
  SimulatedRun run_;
  std::set<base::FileId> logged_;
  bool differs_ = false;  // whether a load has mapped a file that is not in the log
  loader::Failures failures_;
  std::string at_fault_;
  std::map<std::string, std::pair<std::string, std::string>> in_use_;  // the path and build of each name
  Strings swapped_;
};

}  // namespace torchguard::tool
