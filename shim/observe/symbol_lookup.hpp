// Symbol lookup as the loader does it, for answers that cannot be observed.
#pragma once

#include "shim/observe/loaded_objects.hpp"

namespace torchguard::shim {

// Where a reference from `user` leads.
Mapped* default_provider(LoadedObjects& objects, const Mapped& user, const loader::SymbolName& name,
                         const Mapped* skip = nullptr);

// The next definition after `user` in the list of the object that loaded it.
Mapped* next_provider(LoadedObjects& objects, const Mapped& user, const loader::SymbolName& name);

// The first definition in a handle's own scope.
Mapped* handle_provider(LoadedObjects& objects, const Mapped& handle, const loader::SymbolName& name);

}  // namespace torchguard::shim
