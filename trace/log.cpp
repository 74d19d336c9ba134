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

// The parent's log goes on past the fork, so not all that it has is the child's.
void Log::inherit(const Log& parent) {
  lacks_parent = parent.lacks_parent;
  process.loader = parent.process.loader;
  process.environment = parent.process.environment;
  if (!policy.mode) policy = parent.policy;
  packages.insert(packages.begin(), parent.packages.begin(), parent.packages.end());
  bool has_torch = false;
  for (const auto& [id, object] : parent.objects) {
    const auto has_it = [number = id](const IdRange& range) {
      return range.first <= number && number <= range.last;
    };
    if (std::ranges::none_of(process.parent_objects, has_it)) continue;
    Object& own = objects.try_emplace(id, object).first->second;
    own.inherited = true;
    own.load = 0;
    has_torch = has_torch || base::includes(parent.torch.files, own.realpath) ||
                base::is_within(base::normal_path(own.path), parent.torch.directory);
  }
  if (!torch.directory.empty()) return;
  torch = parent.torch;
  torch.loaded = torch.loaded && has_torch;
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

std::string Log::lack_of_bindings() const {
  switch (process.detail) {
    case BindingDetail::brief: return "this run had TORCHGUARD_DETAIL=brief, so its log has no bindings";
    case BindingDetail::libraries:
      return "this run had TORCHGUARD_DETAIL=libraries, so its bindings are counted and have no names";
    default: return "";
  }
}

std::string Log::who() const {
  return (process.rank ? "rank " + std::to_string(*process.rank) : "process " + std::to_string(process.pid)) +
         " on " + process.host;
}

}  // namespace torchguard::trace
