// Symbol bindings, read back from the slots that the loader filled.
//
// A relocated slot holds an address, and the object that contains the address is the provider. Only
// where the slot cannot tell (TLS offsets, COPY, an IFUNC that chose the vDSO, a variable that the
// program has since changed) is the lookup repeated.
#pragma once

#include "shim/observe/loaded_objects.hpp"
#include "shim/report/log_writer.hpp"

namespace torchguard::shim {

// Logs the bindings that are new since the last call: all of them at first, later those of lazy slots.
void log_bindings(LoadedObjects& objects, Mapped& user, trace::BindingDetail detail, LogWriter& log);

}  // namespace torchguard::shim
