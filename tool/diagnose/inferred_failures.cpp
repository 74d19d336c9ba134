#include "tool/diagnose/inferred_failures.hpp"

#include <csignal>

#include "installs/interpreter.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "trace/handover.hpp"
#include "trace/planned.hpp"

namespace torchguard::tool {
namespace {

Fault inferred(Process& process, const trace::Load& load, const loader::LoadError& error,
               const std::string& explanation) {
  Fault fault = diagnose_failure(FailedLoad(process, load, error));
  fault.explain(explanation);
  return fault;
}

// The load that brought an object in. For a start-up object, a load is made up that stands for the exec.
trace::Load load_of(const trace::Log& log, const loader::Object& object,
                    const loader::Simulation& simulation) {
  for (auto load = log.loads.rbegin(); load != log.loads.rend(); ++load) {
    const auto maps_it = [&](const trace::Planned& entry) {
      return base::same_file(base::join_path(log.process.cwd, entry.path), object.path);
    };
    if (!load->failed() && std::ranges::any_of(load->open.predicted, maps_it)) return *load;
  }
  loader::Pins pins;
  for (const trace::Decision& decision : log.decisions) {
    if (decision.action == trace::Action::redirected && decision.load == 0)
      pins[decision.name] = decision.chosen;
  }
  trace::Load start{{.id = 1, .call = trace::Call::exec}};
  start.open.predicted = trace::planned_records(simulation.predict_start(log.process.loader.path, {}, pins),
                                                [](const auto&) { return 0; });
  return start;
}

}  // namespace

Faults faults_without_log(const std::string& program, const base::Environment& environment, int status,
                          const Death& death) {
  const std::string executable = installs::executable_behind(program, environment);
  const bool may_be_the_loaders =
      status == 1 || status == 127 || death.signal == SIGBUS || death.signal == SIGSEGV;
  const bool has_other_preloads = list_entries(environment, "LD_PRELOAD").size() > 1;
  if (!(may_be_the_loaders || death.is_crash() || has_other_preloads) || !World::can_start(executable))
    return {};
  SimulatedRun run(World::of_program(executable, environment));
  loader::Failures failures =
      run.start(run.predict_start(trace::Handover::in(environment).pins()), Checks::all).failures;
  for (const loader::ObjectPtr& object : run.simulation().space().objects()) {
    if (failures.empty() && status == 127) failures = run.simulation().failing_calls(object);
  }
  Process process = run.process();
  process.death = death;
  // Of the loader's failures, only a truncated file ends in a signal.
  if (!failures.empty() && may_be_the_loaders &&
      (death.signal == 0 || failures[0].kind == loader::ErrorKind::bad_file)) {
    return {inferred(process, run.log().loads[0], failures[0],
                     "The loader stopped the program itself; this is worked out from its files.")};
  }
  Faults faults;
  if (failures.empty()) faults = ignored_preloads(process);
  if (death.is_crash()) add_late_faults(process, faults);
  return faults;
}

MaybeFault unversioned_provider(const FailedLoad& unfinished) {
  if (!unfinished.process.world.is_here()) return std::nullopt;
  Replay replay(unfinished.process, unfinished.process.world.variables());
  replay.run(unfinished.load);
  const loader::Failures& failures = replay.failures();
  if (failures.empty() || failures[0].kind != loader::ErrorKind::missing_version || !failures[0].ends_process)
    return std::nullopt;
  return inferred(unfinished.process, unfinished.load, failures[0],
                  "It has no symbol versions at all, so the loader stops with \"Inconsistency detected\"; "
                  "this is worked out from the files.");
}

MaybeFault lazy_binding_failure(Process& process) {
  const trace::Log& log = process.log;
  if (!process.world.is_here()) return std::nullopt;
  Replay replay(process, process.world.variables());
  replay.run_until(Scopes::kEnd);
  // The call may have come from a constructor, in a load that never ended.
  for (const trace::Load& load : log.loads) {
    if (!load.result) replay.open(load, false);
  }
  if (!replay.obstacles().none()) return std::nullopt;
  loader::Simulation& simulation = replay.simulation();
  const std::vector<loader::ObjectPtr>& objects = simulation.space().objects();
  for (auto object = objects.rbegin(); object != objects.rend(); ++object) {
    const loader::Failures failures = simulation.failing_calls(*object);
    if (failures.empty()) continue;
    return inferred(process, load_of(log, **object, simulation), failures[0],
                    "Status 127 is how the loader ends a process at such a call; which symbol it was is "
                    "worked out from the files.");
  }
  return std::nullopt;
}

}  // namespace torchguard::tool
