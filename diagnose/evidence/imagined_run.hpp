// A simulated process together with the log that it would have written, so that a failure which is
// only worked out from files goes through the same diagnoses as one that happened.
#pragma once

#include "diagnose/evidence/evidence.hpp"
#include "loader/simulation.hpp"

namespace torchguard::diagnose {

class ImaginedRun {
 public:
  // `program` must be a dynamically linked executable; see can_start().
  ImaginedRun(const std::string& program, const base::Environment& environment);

  static bool can_start(const std::string& program);

  // Adds a load to the log, and on success its objects.
  loader::Failures start();
  // The lazy calls of the first object that has any that would fail.
  loader::Failures failing_calls();

  trace::Log& log() { return log_; }

 private:
  void record(const loader::Simulation::Load& load, trace::Call call, int flags);

  trace::Log log_;
  loader::LibraryFiles files_;
  loader::Search search_;
  loader::Simulation simulation_;
  std::unordered_map<const loader::Object*, trace::ObjectId> ids_;
};

}  // namespace torchguard::diagnose
