// dlsym calls that are only copied into a fixed table, and logged at the guard's next step.
//
// Before the first dlopen that is all of them: allocators and sanitizers call dlsym while they set
// themselves up, when even memcpy may be theirs and not ready. Later it is those that succeed on a handle,
// which then take no system call.
#pragma once

#include <functional>

#include "shim/calls.hpp"

namespace torchguard::shim {

void remember_early_lookup(const LookupCall& call);

// Under the loader's lock. False if the call must be logged at once.
bool let_wait(const LookupCall& call, void* result);
void let_lookups_wait(bool allowed);
bool has_waiting_lookups();

// Empties the table. Returns how many calls did not fit.
size_t drain_early_lookups(const std::function<void(const LookupCall&, std::optional<void*> result)>& visit);

}  // namespace torchguard::shim
