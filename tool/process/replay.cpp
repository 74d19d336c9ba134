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
  if (load.open.call == trace::Call::exec) {
    start(true);
    return;
  }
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

// The files that the policy chose for the program's start.
loader::Pins Replay::start_pins() const {
  loader::Pins pins;
  for (const auto& [id, object] : log_.objects) {
    if (object.at_start() && object.step == trace::Step::policy) pins[object.name] = object.path;
  }
  for (const trace::Load& load : log_.loads) {  // a simulated start that failed has no objects
    for (const trace::Planned& entry : load.open.predicted) {
      if (load.open.call == trace::Call::exec && entry.found_by == trace::Step::policy)
        pins[entry.name] = entry.path;
    }
  }
  return pins;
}

// The objects that the changed LD_PRELOAD names, and the logged one did not.
std::vector<loader::ObjectPtr> Replay::added_preloads() {
  const Strings logged = list_entries(log_.process.environment, "LD_PRELOAD");
  std::vector<loader::ObjectPtr> added;
  for (const std::string& name : list_entries(run_.log().process.environment, "LD_PRELOAD")) {
    const loader::ObjectPtr object = simulation().space().find(name);
    if (object && !base::includes(logged, name)) added.push_back(object);
  }
  return added;
}

void Replay::start(bool is_target) {
  loader::Prediction prediction = run_.predict_start(start_pins());
  const Checks checks = checks_for(prediction, is_target);
  const SimulatedLoad started = run_.start(std::move(prediction), checks);
  note(started.failures);
  if (is_target) note_failing_calls(started);

  // LD_PRELOAD reaches every child process, so a new entry must not rely on this program's symbols.
  if (failures_.empty()) note(simulation().reliance_on_others(added_preloads()));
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
  const bool is_plain_path = base::contains(name, "/") && !name.starts_with('$');
  const std::string request = is_plain_path ? process_.world.located(name) : name;
  loader::Prediction prediction = simulation().predict_open(request, object_for(load.open.caller), pins);
  const Checks checks = checks_for(prediction, is_target);
  const SimulatedLoad opened = run_.open(std::move(prediction), load.open.flags, checks);
  note(opened.failures);
  if (is_target && load.succeeded()) note_failing_calls(opened);
}

loader::ObjectPtr Replay::object_for(trace::ObjectId id) {
  return simulation().space().find(base::file_id(log_.object(id).realpath));
}

// Loads are known to work, and need no checks, until one maps a file that is not in the log.
Checks Replay::checks_for(const loader::Prediction& prediction, bool is_target) {
  note_swaps(prediction);
  for (const loader::Resolution& resolution : prediction) {
    if (resolution.fresh && resolution.object->file && !logged_.contains(resolution.object->file))
      differs_ = true;
  }
  if (failures_.empty() && (is_target || differs_)) return Checks::all;
  return Checks::none;
}

void Replay::note(const loader::Failures& failures) {
  failures_.insert(failures_.end(), failures.begin(), failures.end());
}

// The file that the logged run used where this resolution maps another; nothing if there is no such change.
std::optional<std::string> Replay::file_replaced_by(const loader::Resolution& resolution,
                                                    bool is_root) const {
  if (!resolution.fresh || !resolution.object->file) return std::nullopt;
  const loader::Object& object = *resolution.object;
  const bool is_by_path = base::contains(resolution.name, "/");
  if (is_by_path && (is_root || logged_.contains(object.file))) return std::nullopt;
  const auto used = in_use_.find(is_by_path ? object.elf.soname : resolution.name);
  if (used == in_use_.end()) return std::nullopt;
  const auto& [path, build] = used->second;
  if (base::file_id(process_.world.located(path)) == object.file) return std::nullopt;
  if (!build.empty() && build == object.elf.build_id) return std::nullopt;
  return path;
}

void Replay::note_swaps(const loader::Prediction& prediction) {
  for (const loader::Resolution& resolution : prediction) {
    const std::optional<std::string> replaced =
        file_replaced_by(resolution, &resolution == prediction.data());
    if (!replaced) continue;
    // A file beside the one at fault was found the same way, so it may be replaced along with that one.
    if (!at_fault_.empty() && base::directory_name(*replaced) == base::directory_name(at_fault_)) continue;
    base::add_once(swapped_, *replaced);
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
