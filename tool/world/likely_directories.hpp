// Where a library that the loader did not find is likely to be. A fixed list of patterns, at most two
// wildcards deep and cut off by a time limit: never a walk of the disk.
#pragma once

#include "tool/world/world.hpp"

namespace torchguard::tool {

// Existing directories, likeliest first, without those of link-time stubs.
Strings likely_directories(const World& world, const trace::Log& log);

// Those of a file's own RPATH or RUNPATH.
Strings run_path_of(const World& world, const std::string& file);

// The directories that ld.so.conf names: what the cache would hold after `ldconfig`.
Strings configured_directories(const std::string& file = "/etc/ld.so.conf", int depth = 0);

}  // namespace torchguard::tool
