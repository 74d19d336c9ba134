// Fixes for what was compiled on the user's machine: a package from source, or an entry of a cache.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// A new build against what is installed now; nothing if the package has no source that we know of.
std::optional<Fix> rebuild(const World& world, const installs::Package& package);
// The same, only if its metadata or this file of it shows that it was compiled here.
std::optional<Fix> rebuild_if_built_here(Process& process, const installs::Package* package,
                                         const std::string& file);

// If a file of the fault is in the cache of a just-in-time compiler, says so, and offers to remove that
// entry.
void add_cache_entry(Process& process, Fault& fault);

}  // namespace torchguard::tool
