// A process that is worked out from files and never runs, with the log that it would have written. So a
// simulated failure goes through the same diagnoses as one that happened.
#pragma once

#include <set>

#include "loader/simulation.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

using Checks = loader::Simulation::Checks;
using SimulatedLoad = loader::Simulation::Load;

// One dlopen.
struct DlopenCall {
  std::string path;
  int flags = 0;
};
using DlopenCalls = std::vector<DlopenCall>;

class SimulatedRun {
 public:
  // A run that has not started yet.
  explicit SimulatedRun(World world);
  // A run that has started and made these loads. They are taken to have worked, so that one fault hides no
  // other.
  SimulatedRun(World world, const DlopenCalls& first);

  // Each adds a load to the log, and on success its objects. A failed dlopen stays only until the next.
  SimulatedLoad start(Checks checks = Checks::all) { return start(predict_start(), checks); }
  SimulatedLoad start(loader::Prediction prediction, Checks checks);
  SimulatedLoad open(loader::Prediction prediction, int flags, Checks checks = Checks::all);
  // The same without the libraries that were not found, to see what lies behind those.
  SimulatedLoad open_the_rest(const DlopenCall& step, Checks checks);

  loader::Prediction predict_start(const loader::Pins& pins = {}) const;
  loader::Simulation& simulation() { return simulation_; }
  // The dlopens that worked.
  const DlopenCalls& steps() const { return steps_; }
  // The run so far. The result must not be used after the next load.
  Process process() const { return {log_, world_}; }
  const trace::Log& log() const { return log_; }

 private:
  trace::ObjectId id_of(const loader::ObjectPtr& object) const;
  bool enforce(loader::Prediction& prediction, int& flags);
  void record(const SimulatedLoad& load, trace::Call call, int flags);
  void record_objects(const SimulatedLoad& load, const trace::Open& call);
  void record_object(const loader::Resolution& resolution, const trace::Open& call);
  trace::StaticTls static_tls() const;

  World world_;
  trace::Log log_;
  loader::Simulation simulation_;
  DlopenCalls steps_;
  std::set<base::FileId> bundled_;
  std::unordered_map<const loader::Object*, trace::ObjectId> ids_;
};

}  // namespace torchguard::tool
