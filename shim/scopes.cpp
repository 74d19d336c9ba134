#include "shim/scopes.hpp"

namespace torchguard::shim {
namespace {

Mapped* first_definer(Objects& objects, std::span<const loader::ObjectPtr> scope,
                      const loader::SymbolName& name, const Mapped* skip = nullptr) {
  for (const loader::ObjectPtr& object : scope) {
    Mapped* mapped = objects.of(object);
    if (mapped != nullptr && mapped != skip && mapped->symbols.find(name) != nullptr) return mapped;
  }
  return nullptr;
}

std::vector<loader::ObjectPtr> group_scope(Objects& objects, const Mapped& user) {
  const loader::Namespace& space = objects.space_of(user);
  if (user.startup) return space.global_scope();
  const loader::ObjectPtr root = user.group.lock();
  return space.closure(root ? root : user.object);
}

}  // namespace

Mapped* default_provider(Objects& objects, const Mapped& user, const loader::SymbolName& name,
                         const Mapped* skip) {
  Mapped* found = first_definer(objects, objects.space_of(user).global_scope(), name, skip);
  return found != nullptr || user.startup ? found
                                          : first_definer(objects, group_scope(objects, user), name, skip);
}

Mapped* next_provider(Objects& objects, const Mapped& user, const loader::SymbolName& name) {
  const std::vector<loader::ObjectPtr> scope = group_scope(objects, user);
  const auto self = std::find(scope.begin(), scope.end(), user.object);
  return self == scope.end() ? nullptr : first_definer(objects, {self + 1, scope.end()}, name);
}

Mapped* handle_provider(Objects& objects, const Mapped& handle, const loader::SymbolName& name) {
  if (&handle == &objects.program()) return default_provider(objects, handle, name);
  return first_definer(objects, objects.space_of(handle).closure(handle.object), name);
}

}  // namespace torchguard::shim
