#include "tool/process/scopes.hpp"

namespace torchguard::tool {
namespace {

// The object that the prediction maps anew from this path, or null.
loader::ObjectPtr fresh_object_at(const loader::Prediction& prediction, const std::string& path) {
  for (const loader::Resolution& resolution : prediction) {
    if (resolution.fresh && resolution.object->path == path) return resolution.object;
  }
  return nullptr;
}

}  // namespace

Scopes::Scopes(Process& process) : process_(process), log_(process.log) {
  for (const trace::Object* object : log_.libraries()) {
    if (object->bypassed && object->needed_by == 0) bypassed_.insert(object->id);
    // A fork child's log does not say how its inherited objects were opened.
    if ((object->at_start() || object->inherited) && add(*object)) space_.started_with(model(object->id));
  }
  for (const trace::Load& load : log_.loads) {
    if (!load.failed()) events_[load.open.id] = &load;
  }
  for (const trace::Close& close : log_.closes) events_[close.id] = &close;
}

loader::ObjectPtr Scopes::model(trace::ObjectId id) {
  loader::ObjectPtr object = process_.model_of(id, models_);
  ids_[object.get()] = id;
  return object;
}

const trace::Object& Scopes::record(const loader::ObjectPtr& object) const {
  const auto found = ids_.find(object.get());
  return log_.object(found == ids_.end() ? 0 : found->second);
}

bool Scopes::add(const trace::Object& record) {
  if (record.id == 0 || record.link_namespace != 0 || !loaded_.insert(record.id).second) return false;
  space_.add(model(record.id));
  for (size_t i = 0; i < std::min(record.needed.size(), record.needs.size()); ++i) {
    if (record.needs[i] != 0) space_.add_name(record.needed[i], model(record.needs[i]));
  }
  return true;
}

void Scopes::open(trace::ObjectId root, int flags) {
  std::vector<trace::ObjectId> wanted = {root};
  for (size_t next = 0; next < wanted.size(); ++next) {
    const trace::Object& record = log_.object(wanted[next]);
    if (!add(record)) continue;
    loader::Namespace::came_with(model(record.id), model(root), flags);
    wanted.insert(wanted.end(), record.needs.begin(), record.needs.end());
  }
  if (is_loaded(root)) space_.opened(model(root), flags);
}

// No event of the log loads an object that bypassed the guard. Ids follow the order of loading, and so tell
// when it came.
void Scopes::add_bypassed(trace::ObjectId below) {
  while (!bypassed_.empty() && *bypassed_.begin() < below)
    open(bypassed_.extract(bypassed_.begin()).value(), 0);
}

void Scopes::apply(const trace::Close& close) {
  for (const trace::ObjectId id : close.unloaded) {
    if (loaded_.erase(id) == 0) continue;
    space_.remove(model(id));
    model(id)->leads_group = false;
  }
}

void Scopes::apply(const trace::Load& load) {
  // A load that never ended may have mapped its objects all the same.
  const trace::Object* root = load.result ? &log_.object(load.result->object) : log_.object_at(load.target());
  if (root == nullptr) return;
  add_bypassed(root->id);
  open(root->id, load.open.flags);
}

void Scopes::advance_to(trace::EventId event) {
  while (!events_.empty() && events_.begin()->first < event) {
    std::visit([this](const auto* next) { this->apply(*next); }, events_.begin()->second);
    events_.erase(events_.begin());
  }
  if (event == kEnd) add_bypassed(INT32_MAX);
}

// Fills in the object and the search's result for an entry that the load maps anew.
void Scopes::resolve_fresh(const trace::Load& load, const trace::Planned& entry,
                           loader::Resolution& resolution) {
  const trace::Object* mapped = load.succeeded() ? log_.object_at(entry.path) : nullptr;
  if (mapped != nullptr) {
    resolution.object = model(mapped->id);
  } else {
    resolution.object = process_.make_model(entry);
  }
  resolution.fresh = true;
  if (entry.by) resolution.object->parent = resolution.requester;
  loader::Place place{entry.found_by};
  if (entry.found_by == trace::Step::rpath || entry.found_by == trace::Step::runpath)
    place = process_.world.search().place_of(entry.path, entry.name, *resolution.requester);
  resolution.search.winner = {entry.path, place,
                              std::make_shared<loader::Probe>(loader::Probe{trace::Verdict::usable})};
}

loader::Prediction Scopes::prediction_of(const trace::Load& load) {
  loader::Prediction prediction;
  for (const trace::Planned& entry : load.open.predicted) {
    const loader::ObjectPtr requester = entry.by ? prediction[*entry.by].object : model(load.open.caller);
    if (!requester) break;  // the log is damaged
    loader::Resolution resolution{entry.name, requester};
    for (const trace::Passed& lost : entry.passed) {
      resolution.search.passed.push_back(
          {lost.path, {lost.found_by}, std::make_shared<loader::Probe>(loader::Probe{lost.verdict})});
    }
    if (entry.object != 0) {
      resolution.object = model(entry.object);
    } else {
      resolution.object = fresh_object_at(prediction, entry.path);
      if (!resolution.object && !entry.missing()) resolve_fresh(load, entry, resolution);
    }
    prediction.push_back(std::move(resolution));
  }
  return prediction;
}

loader::Prediction Scopes::map(const trace::Load& load) {
  advance_to(load.open.id);
  loader::Prediction prediction = prediction_of(load);
  loader::commit(prediction, space_);
  for (const loader::Resolution& resolution : prediction) {
    if (resolution.fresh)
      loader::Namespace::came_with(resolution.object, prediction[0].object, load.open.flags);
  }
  return prediction;
}

bool were_loaded_together(Process& process, const trace::Object& a, const trace::Object& b) {
  Scopes scopes(process);
  const auto has_both_before = [&](trace::EventId event) {
    scopes.advance_to(event);
    return scopes.is_loaded(a.id) && scopes.is_loaded(b.id);
  };
  const std::vector<trace::Close>& closes = process.log.closes;
  return std::ranges::any_of(closes, [&](const trace::Close& close) { return has_both_before(close.id); }) ||
         has_both_before(Scopes::kEnd);
}

}  // namespace torchguard::tool
