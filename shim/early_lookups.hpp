// dlsym calls from before the first dlopen.
//
// Allocators and sanitizers call dlsym while they set themselves up, when even memcpy may be theirs
// and not ready. These calls are only copied into a fixed table; they are logged if a dlopen follows.
#pragma once

#include <functional>

#include "shim/calls.hpp"

namespace torchguard::shim {

void remember_early_lookup(const LookupCall& call);

// Empties the table. Returns how many calls did not fit.
size_t drain_early_lookups(const std::function<void(const LookupCall&)>& visit);

}  // namespace torchguard::shim
