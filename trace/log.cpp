#include "trace/log.hpp"

#include "base/paths.hpp"

namespace torchguard::trace {

Time Load::duration() const {
  return result && open.time >= 0 && result->time > open.time ? result->time - open.time : 0;
}

const Result& Load::outcome() const {
  static const Result none;
  return result ? *result : none;
}

std::string Load::target() const {
  if (!open.predicted.empty() && !open.predicted[0].path.empty()) return open.predicted[0].path;
  return open.name.value_or("the program");
}

const Object& Log::object(ObjectId id) const {
  static const Object none;
  const auto found = objects.find(id);
  return found == objects.end() ? none : found->second;
}

const Object* Log::object_at(const std::string& file) const {
  for (const auto& [id, object] : objects) {
    if (!file.empty() && (object.path == file || object.realpath == file)) return &object;
  }
  return nullptr;
}

const Load* Log::load(EventId id) const {
  const auto found =
      std::find_if(loads.rbegin(), loads.rend(), [&](const Load& load) { return load.open.id == id; });
  return found == loads.rend() ? nullptr : &*found;
}

std::vector<const Object*> Log::libraries() const {
  std::vector<const Object*> result;
  for (const auto& [id, object] : objects) {
    if (object.role != Role::guard && object.role != Role::vdso) result.push_back(&object);
  }
  return result;
}

std::vector<const Object*> Log::chain(ObjectId id) const {
  std::vector<const Object*> result;
  for (const Object* link = &object(id); link->id != 0 && !base::includes(result, link);
       link = &object(link->needed_by)) {
    result.push_back(link);
  }
  return result;
}

std::string Log::who() const {
  return (process.rank ? "rank " + std::to_string(*process.rank) : "process " + std::to_string(process.pid)) +
         " on " + process.host;
}

}  // namespace torchguard::trace
