// A simulated process together with the log that it would have written, so that a failure which is
// only worked out from files goes through the same diagnoses as one that happened.
#pragma once

#include "tool/process/process.hpp"
#include "loader/simulation.hpp"

namespace torchguard::diagnose {

// What the imagined runs of one program share, so that each file is read once.
struct ImaginedProgram {
  // `path` must be a dynamically linked executable; see ImaginedRun::can_start().
  ImaginedProgram(const std::string& path, const base::Environment& environment);

  loader::LibraryFiles files;
  loader::Search search;
  base::KnownLinks links;
  trace::Process process;
};

class ImaginedRun {
 public:
  using Checks = loader::Simulation::Checks;
  using Load = loader::Simulation::Load;

  explicit ImaginedRun(std::shared_ptr<ImaginedProgram> program);
  ImaginedRun(const std::string& program, const base::Environment& environment)
      : ImaginedRun(std::make_shared<ImaginedProgram>(program, environment)) {}

  static bool can_start(const std::string& program);

  // Each adds a load to the log, and on success its objects.
  loader::Failures start(Checks checks = Checks::all);
  // A null `caller` is the program.
  Load open(const std::string& name, int flags, const loader::ObjectPtr& caller = nullptr);
  Load open_the_rest(const std::string& path, int flags, Checks checks);

  // Takes the last load out of the log if it failed.
  void forget_failure();

  // The lazy calls of the first object that has any that would fail.
  loader::Failures failing_calls();

  trace::Log& log() { return log_; }
  const loader::Simulation& simulation() const { return simulation_; }

 private:
  trace::ObjectId id_of(const loader::ObjectPtr& object) const;
  void record(const Load& load, trace::Call call, int flags);
  void record_object(const loader::Resolution& resolution, const trace::Open& call);
  trace::StaticTls static_tls() const;

  std::shared_ptr<ImaginedProgram> program_;
  trace::Log log_;
  loader::Simulation simulation_;
  std::unordered_map<const loader::Object*, trace::ObjectId> ids_;
};

}  // namespace torchguard::diagnose
