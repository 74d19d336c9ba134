// Where a library that the loader did not find is likely to be. A fixed list of patterns, at most two
// wildcards deep and cut off by a time limit: never a walk of the disk.
#pragma once

#include "trace/log.hpp"

namespace torchguard::diagnose {

// Existing directories, likeliest first, without those of link-time stubs.
base::Strings likely_directories(const trace::Log& log);

// The directories that ld.so.conf names: what the cache would hold after `ldconfig`.
base::Strings configured_directories(const std::string& file = "/etc/ld.so.conf", int depth = 0);

// The site-packages directories of the process's interpreter.
base::Strings site_directories(const trace::Log& log);

}  // namespace torchguard::diagnose
