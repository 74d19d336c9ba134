#include "tool/process/simulated_run.hpp"

#include "policy/planner.hpp"
#include "policy/scopes.hpp"
#include "trace/planned.hpp"

namespace torchguard::tool {

SimulatedRun::SimulatedRun(World world)
    : world_(std::move(world)), simulation_(world_.search(), world_.files(), world_.tls_limits()) {
  log_.process = world_.facts();
  log_.torch = {world_.torch().directory, false, world_.torch_files()};
}

SimulatedRun::SimulatedRun(World world, const DlopenCalls& first) : SimulatedRun(std::move(world)) {
  start(Checks::none);
  for (const DlopenCall& step : first) open_the_rest(step, Checks::none);
}

loader::Prediction SimulatedRun::predict_start(const loader::Pins& pins) const {
  return simulation_.predict_start(log_.process.loader.path, world_.preloads(), pins);
}

SimulatedLoad SimulatedRun::start(loader::Prediction prediction, Checks checks) {
  SimulatedLoad load = simulation_.start(std::move(prediction), checks);
  record(load, trace::Call::exec, 0);
  const Strings preloads = world_.preloads();
  for (auto& [id, object] : log_.objects) {
    if (base::includes(preloads, object.name)) object.role = trace::Role::preload;
  }
  return load;
}

SimulatedLoad SimulatedRun::open(loader::Prediction prediction, int flags, Checks checks) {
  if (!enforce(prediction, flags)) {
    SimulatedLoad refused{prediction, {{.object = prediction[0].name, .text = "refused by the policy"}}};
    record(refused, trace::Call::dlopen, flags);
    return refused;
  }
  SimulatedLoad load = simulation_.open(std::move(prediction), flags, checks);
  record(load, trace::Call::dlopen, flags);
  return load;
}

SimulatedLoad SimulatedRun::open_the_rest(const DlopenCall& step, Checks checks) {
  loader::Prediction prediction = simulation_.predict_open(step.path);
  int flags = step.flags;
  if (!prediction.front().object || !enforce(prediction, flags))
    return open(simulation_.predict_open(step.path), flags);
  SimulatedLoad load = simulation_.open_the_rest(std::move(prediction), flags, checks);
  record(load, trace::Call::dlopen, flags);
  return load;
}

// Does to a load what the guard would. False if it is refused.
bool SimulatedRun::enforce(loader::Prediction& prediction, int& flags) {
  const policy::Policy* policy = world_.enforced();
  if (policy == nullptr) return true;
  policy::DiskFiles files(world_.search());
  policy::Variables variables = world_.policy_variables(*policy);
  if (variables.torch.empty()) variables.torch = log_.torch.directory;
  if (log_.torch.loaded || base::is_within(prediction[0].name, log_.torch.directory))
    variables.torch_is_a_guess = false;
  policy::Judge judge(*policy, variables, files, simulation_.space(), bundled_);
  policy::Plan plan{prediction};
  policy::Planner(*policy, judge, true).plan(plan, [&](const loader::Pins& pins) {
    return simulation_.predict_open(prediction[0].name, prediction[0].requester, pins);
  });
  if (!plan.refusal.empty()) return false;
  prediction = std::move(plan.prediction);
  policy::Rulebook book(*policy, variables, files);
  flags = policy::flags_after(
      policy::scope_decisions(*policy, book, prediction, simulation_.space(), flags, true), flags);
  return true;
}

trace::ObjectId SimulatedRun::id_of(const loader::ObjectPtr& object) const {
  const auto found = ids_.find(object.get());
  return found == ids_.end() ? 0 : found->second;
}

void SimulatedRun::record(const SimulatedLoad& load, trace::Call call, int flags) {
  const bool is_start = call == trace::Call::exec;
  if (!is_start && log_.loads.back().failed()) log_.loads.pop_back();
  if (base::is_within(load.prediction.front().name, log_.torch.directory)) log_.torch.loaded = true;
  trace::Load& logged = log_.loads.emplace_back();
  logged.open = {
      .id = std::ssize(log_.loads), .call = call, .name = load.prediction.front().name, .flags = flags};
  if (!is_start) logged.open.caller = id_of(load.prediction.front().requester);
  logged.open.predicted =
      trace::planned_records(load.prediction, [&](const loader::ObjectPtr& object) { return id_of(object); });
  record_objects(load, logged.open);
  if (is_start) return;
  if (load.failures.empty()) {
    logged.result = {.load = logged.open.id, .object = id_of(load.root())};
    steps_.push_back({load.root()->path, flags});
    return;
  }
  logged.result = {.load = logged.open.id, .object = 0};
  logged.result->error = load.failures[0].message();
  logged.result->static_tls = static_tls();
}

// A load that failed leaves no objects, except for the program itself.
void SimulatedRun::record_objects(const SimulatedLoad& load, const trace::Open& call) {
  for (const loader::Resolution& resolution : load.prediction) {
    if (resolution.fresh && (load.failures.empty() || resolution.object == world_.search().executable()))
      record_object(resolution, call);
  }
  // What each one needs can be recorded only once they all have ids.
  for (const loader::Resolution& resolution : load.prediction) {
    if (!resolution.fresh || id_of(resolution.object) == 0) continue;
    for (const std::string& name : resolution.object->elf.needed)
      log_.objects[id_of(resolution.object)].needs.push_back(id_of(simulation_.space().find(name)));
  }
}

void SimulatedRun::record_object(const loader::Resolution& resolution, const trace::Open& call) {
  const auto id = static_cast<trace::ObjectId>(log_.objects.size() + 1);
  trace::Object& object = log_.objects[id];
  object.needed_by = id_of(resolution.requester);
  object.id = ids_[resolution.object.get()] = id;
  object.path = resolution.object->path;
  object.realpath = world_.real_path(object.path);
  object.name = resolution.name;
  object.role = resolution.object == world_.search().executable() ? trace::Role::program : trace::Role::none;
  object.step = resolution.step();
  if (call.call == trace::Call::exec) {
    object.found_by = trace::Step::startup;
  } else {
    object.found_by = object.step;
    object.opened = resolution.name == call.name;
    object.load = call.id;
  }
  trace::describe_object(resolution.object->elf, object);
}

trace::StaticTls SimulatedRun::static_tls() const {
  const loader::TlsArea& area = simulation_.tls();
  trace::StaticTls state{.free = area.free(), .alignment = area.limits().alignment};
  for (const loader::TlsArea::Block& block : area.blocks()) {
    if (block.owner) state.holders.push_back({id_of(block.owner), block.owner->elf.tls_size});
  }
  return state;
}

}  // namespace torchguard::tool
