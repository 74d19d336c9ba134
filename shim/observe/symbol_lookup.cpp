#include "shim/observe/symbol_lookup.hpp"

namespace torchguard::shim {
namespace {

auto defines(LoadedObjects& objects, const loader::SymbolName& name, const Mapped* skip = nullptr) {
  return [&objects, &name, skip](const loader::ObjectPtr& object) {
    const Mapped* mapped = objects.of(object);
    return mapped != nullptr && mapped != skip && mapped->symbols.find(name) != nullptr;
  };
}

}  // namespace

Mapped* default_provider(LoadedObjects& objects, const Mapped& user, const loader::SymbolName& name,
                         const Mapped* skip) {
  const auto test = defines(objects, name, skip);
  return objects.of(objects.space_of(user).first_in_scope(*user.object, std::cref(test)));
}

Mapped* next_provider(LoadedObjects& objects, const Mapped& user, const loader::SymbolName& name) {
  return objects.of(objects.space_of(user).first_after(user.object, defines(objects, name)));
}

Mapped* handle_provider(LoadedObjects& objects, const Mapped& handle, const loader::SymbolName& name) {
  if (&handle == &objects.program()) return default_provider(objects, handle, name);
  return objects.of(objects.space_of(handle).first_below(handle.object, defines(objects, name)));
}

}  // namespace torchguard::shim
