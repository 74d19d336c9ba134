#include "loader/namespace.hpp"

#include <dlfcn.h>

#include <unordered_set>

namespace torchguard::loader {

void Namespace::add(const ObjectPtr& object) {
  objects_.push_back(object);
  add_name(object->path, object);
  if (!object->elf.soname.empty()) add_name(object->elf.soname, object);
  if (object->file) files_.emplace(object->file, object);
}

void Namespace::remove(const ObjectPtr& object) {
  const auto is_it = [&](const auto& entry) { return entry.second == object; };
  std::erase_if(names_, is_it);
  std::erase_if(files_, is_it);
  std::erase(global_, object);
  std::erase(objects_, object);
  for (const ObjectPtr& other : objects_) {
    // Another copy with the same SONAME may have been hidden behind it.
    if (!object->elf.soname.empty() && other->elf.soname == object->elf.soname)
      add_name(other->elf.soname, other);
    // A member that outlives its group leads one of its own in that place.
    const auto group = std::find_if(other->groups.begin(), other->groups.end(),
                                    [&](const auto& root) { return root.lock() == object; });
    if (group == other->groups.end()) continue;
    if (std::exchange(other->leads_group, true)) {
      other->groups.erase(group);
    } else {
      *group = other;
    }
  }
}

void Namespace::started_with(const ObjectPtr& object) {
  if (!std::exchange(object->at_start, true)) global_.push_back(object);
}

void Namespace::came_with(const ObjectPtr& object, const ObjectPtr& root, int flags) {
  object->groups = {root};
  object->deep_bound = (flags & RTLD_DEEPBIND) != 0;
}

void Namespace::opened(const ObjectPtr& root, int flags) {
  const bool is_new_group = !std::exchange(root->leads_group, true);
  if (root->at_start || (!is_new_group && (flags & RTLD_GLOBAL) == 0)) return;
  for (const ObjectPtr& member : closure(root)) {
    if (member->at_start) continue;
    if ((flags & RTLD_GLOBAL) != 0) base::add_once(global_, member);
    if (is_new_group && (member->groups.empty() || member->groups[0].lock() != root))
      member->groups.push_back(root);
  }
}

ObjectPtr Namespace::find(const std::string& name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? nullptr : found->second;
}

ObjectPtr Namespace::find(base::FileId file) const {
  const auto found = files_.find(file);
  return found == files_.end() ? nullptr : found->second;
}

std::vector<ObjectPtr> Namespace::closure(const ObjectPtr& root, const Test& is_last) const {
  std::vector<ObjectPtr> order = {root};
  std::unordered_set<const Object*> seen = {root.get()};
  for (size_t i = 0; i < order.size(); ++i) {
    if (is_last && is_last(order[i])) {
      order.resize(i + 1);
      break;
    }
    for (const std::string& name : order[i]->elf.needed) {
      ObjectPtr dependency = find(name);
      if (dependency && seen.insert(dependency.get()).second) order.push_back(std::move(dependency));
    }
  }
  return order;
}

// The definer is mostly near the root, so the rest of the closure is never worked out.
ObjectPtr Namespace::first_below(const ObjectPtr& root, const Test& test) const {
  ObjectPtr found;
  closure(root, [&](const ObjectPtr& object) {
    if (test(object)) found = object;
    return found != nullptr;
  });
  return found;
}

ObjectPtr Namespace::first_in_scope(const Object& user, const Test& test) const {
  auto group = user.groups.begin();
  const auto search_next_group = [&] {
    const ObjectPtr root = group++->lock();
    return root ? first_below(root, test) : nullptr;
  };
  ObjectPtr found = user.deep_bound && group != user.groups.end() ? search_next_group() : nullptr;
  for (size_t i = 0; !found && i < global_.size(); ++i) {
    if (test(global_[i])) found = global_[i];
  }
  while (!found && group != user.groups.end()) found = search_next_group();
  return found;
}

ObjectPtr Namespace::first_after(const ObjectPtr& user, const Test& test) const {
  bool passed = false;
  const auto comes_later = [&](const ObjectPtr& object) {
    return std::exchange(passed, passed || object == user) && test(object);
  };
  if (user->at_start) return first_in_scope(*user, comes_later);
  const ObjectPtr root = user->groups.empty() ? nullptr : user->groups[0].lock();
  return first_below(root ? root : user, comes_later);
}

std::vector<ObjectPtr> Namespace::scope_of(const Object& user) const {
  std::vector<ObjectPtr> scope;
  std::unordered_set<const Object*> seen;
  first_in_scope(user, [&](const ObjectPtr& object) {
    if (seen.insert(object.get()).second) scope.push_back(object);
    return false;
  });
  return scope;
}

}  // namespace torchguard::loader
