#include "shim/observe/symbol_lookup.hpp"

namespace torchguard::shim {
namespace {

Mapped* first_definer(LoadedObjects& objects, std::span<const loader::ObjectPtr> scope,
                      const loader::SymbolName& name, const Mapped* skip = nullptr) {
  for (const loader::ObjectPtr& object : scope) {
    Mapped* mapped = objects.of(object);
    if (mapped != nullptr && mapped != skip && mapped->symbols.find(name) != nullptr) return mapped;
  }
  return nullptr;
}

// The definer is mostly near the root, so the rest of the closure is never worked out.
Mapped* first_definer_below(LoadedObjects& objects, const Mapped& member, const loader::ObjectPtr& root,
                            const loader::SymbolName& name, const Mapped* skip = nullptr) {
  Mapped* found = nullptr;
  objects.space_of(member).closure(root, [&](const loader::ObjectPtr& object) {
    found = first_definer(objects, {&object, 1}, name, skip);
    return found != nullptr;
  });
  return found;
}

loader::ObjectPtr group_root(const Mapped& user) {
  const loader::ObjectPtr root = user.group.lock();
  return root ? root : user.object;
}

}  // namespace

Mapped* default_provider(LoadedObjects& objects, const Mapped& user, const loader::SymbolName& name,
                         const Mapped* skip) {
  Mapped* found = first_definer(objects, objects.space_of(user).global_scope(), name, skip);
  return found != nullptr || user.startup ? found
                                          : first_definer_below(objects, user, group_root(user), name, skip);
}

Mapped* next_provider(LoadedObjects& objects, const Mapped& user, const loader::SymbolName& name) {
  const loader::Namespace& space = objects.space_of(user);
  const std::vector<loader::ObjectPtr> scope =
      user.startup ? space.global_scope() : space.closure(group_root(user));
  const auto self = std::find(scope.begin(), scope.end(), user.object);
  return self == scope.end() ? nullptr : first_definer(objects, {self + 1, scope.end()}, name);
}

Mapped* handle_provider(LoadedObjects& objects, const Mapped& handle, const loader::SymbolName& name) {
  if (&handle == &objects.program()) return default_provider(objects, handle, name);
  return first_definer_below(objects, handle, handle.object, name);
}

}  // namespace torchguard::shim
