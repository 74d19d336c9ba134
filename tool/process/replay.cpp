#include "tool/process/replay.hpp"

#include <dlfcn.h>

#include "tool/common/environment_edit.hpp"

namespace torchguard::tool {

Replay::Replay(Process& process, const base::Environment& variables, std::string at_fault)
    : process_(process),
      log_(process.log),
      run_(process.world.with(variables)),
      at_fault_(std::move(at_fault)) {
  for (const auto& [id, object] : log_.objects) {
    logged_.insert(base::file_id(object.realpath));
    for (const std::string& name : {object.name, object.soname}) {
      if (!object.opened && !name.empty()) in_use_.try_emplace(name, object.path, object.build_id);
    }
  }
}

void Replay::run(const trace::Load& load) {
  for (const trace::Planned& entry : load.open.predicted) {
    if (!entry.path.empty() && entry.damage.empty())
      in_use_.try_emplace(entry.name, entry.path, entry.build_id);
  }
  if (load.open.call == trace::Call::exec) return start(true);
  run_until(load.open.id);
  open(load, true);
  if (load.open.link_namespace != 0) note({{.text = "a load into another namespace is not simulated"}});
}

void Replay::run_until(trace::EventId event) {
  start(false);
  auto close = log_.closes.begin();
  const auto close_until = [&](trace::EventId until) {
    for (; close != log_.closes.end() && close->id < until; ++close)
      simulation().close(object_for(close->object));
  };
  for (const trace::Load& load : log_.loads) {
    if (load.open.id >= event || !load.succeeded()) continue;
    close_until(load.open.id);
    open(load, false);
  }
  close_until(event);
}

void Replay::start(bool is_target) {
  loader::Pins pins;
  for (const auto& [id, object] : log_.objects) {
    if (object.at_start() && object.step == trace::Step::policy) pins[object.name] = object.path;
  }
  for (const trace::Load& load : log_.loads) {  // a start on paper that failed has no objects
    for (const trace::Planned& entry : load.open.predicted) {
      if (load.open.call == trace::Call::exec && entry.found_by == trace::Step::policy)
        pins[entry.name] = entry.path;
    }
  }
  loader::Prediction prediction = run_.predict_start(pins);
  const Checks checks = checks_for(prediction, is_target);
  const SimulatedLoad started = run_.start(std::move(prediction), checks);
  note(started.failures);
  if (is_target) note_failing_calls(started);

  // LD_PRELOAD reaches every child process, so a new entry must not rely on this program's symbols.
  const Strings logged_preloads = list_entries(log_.process.environment, "LD_PRELOAD");
  std::vector<loader::ObjectPtr> added;
  for (const std::string& name : list_entries(run_.log().process.environment, "LD_PRELOAD")) {
    const loader::ObjectPtr object = simulation().space().find(name);
    if (object && !base::includes(logged_preloads, name)) added.push_back(object);
  }
  if (failures_.empty()) note(simulation().reliance_on_others(added));
  // A fork child's log does not say how its inherited objects were opened.
  for (const auto& [id, object] : log_.objects) {
    if (object.inherited && object.opened)
      simulation().open(simulation().predict_open(object.path), RTLD_LAZY | RTLD_GLOBAL, Checks::none);
  }
}

void Replay::open(const trace::Load& load, bool is_target) {
  const std::string name = load.open.name.value_or("");
  if (name.empty() || load.open.link_namespace != 0) return;
  loader::Pins pins;
  for (const trace::Decision& decision : log_.decisions) {
    if (decision.action == trace::Action::redirected) pins[decision.name] = decision.chosen;
  }
  loader::Prediction prediction = simulation().predict_open(
      base::contains(name, "/") && !name.starts_with('$') ? process_.world.located(name) : name,
      object_for(load.open.caller), pins);
  const Checks checks = checks_for(prediction, is_target);
  const SimulatedLoad opened = run_.open(std::move(prediction), load.open.flags, checks);
  note(opened.failures);
  if (is_target && load.succeeded()) note_failing_calls(opened);
}

loader::ObjectPtr Replay::object_for(trace::ObjectId id) {
  return simulation().space().find(base::file_id(log_.object(id).realpath));
}

// Until a load maps a file that the log did not, all is known to work.
Checks Replay::checks_for(const loader::Prediction& prediction, bool is_target) {
  note_swaps(prediction);
  for (const loader::Resolution& resolution : prediction) {
    differs_ = differs_ ||
               (resolution.fresh && resolution.object->file && !logged_.contains(resolution.object->file));
  }
  return (is_target || differs_) && failures_.empty() ? Checks::all : Checks::none;
}

void Replay::note(const loader::Failures& failures) {
  failures_.insert(failures_.end(), failures.begin(), failures.end());
}

// What lies beside the file at fault came the same way, and may go with it.
void Replay::note_swaps(const loader::Prediction& prediction) {
  for (const loader::Resolution& resolution : prediction) {
    if (!resolution.fresh || !resolution.object->file) continue;
    const loader::Object& object = *resolution.object;
    const auto used =
        in_use_.find(base::contains(resolution.name, "/") ? object.elf.soname : resolution.name);
    if (used == in_use_.end() || (base::contains(resolution.name, "/") && logged_.contains(object.file)))
      continue;
    const auto& [path, build] = used->second;
    const bool is_same = base::file_id(process_.world.located(path)) == object.file ||
                         (!build.empty() && build == object.elf.build_id);
    const bool is_by_path = base::contains(resolution.name, "/") && &resolution == prediction.data();
    if (!is_same && !is_by_path &&
        (at_fault_.empty() || base::directory_name(path) != base::directory_name(at_fault_)))
      base::add_once(swapped_, path);
  }
}

Obstacles Replay::obstacles() const {
  Obstacles obstacles{.swapped = swapped_};
  for (const loader::LoadError& failure : failures_) {
    if (failure.kind == loader::ErrorKind::not_found) {
      base::add_once(obstacles.missing, failure.object);
    } else if (obstacles.other.empty()) {
      obstacles.other = failure.message();
    }
  }
  return obstacles;
}

void Replay::note_failing_calls(const SimulatedLoad& load) {
  for (const loader::Resolution& resolution : load.prediction) {
    if (resolution.fresh && failures_.empty()) note(simulation().failing_calls(resolution.object));
  }
}

}  // namespace torchguard::tool
