// Keeps the default log directory within its limit.
#pragma once

#include <cstdint>
#include <string>

namespace torchguard::trace {

inline constexpr uint64_t kDefaultDirectoryLimit = uint64_t{256} << 20;

// Deletes the runs whose logs all lie beyond the newest `limit` bytes, about a thousand logs at a time, and
// says whether more may be left. A run is a `torchguard run`, or else a process with its descendants. It is
// spared while one of its logs may still be written, on `host` or on another. Files with other names are too.
bool prune_logs(const std::string& directory, const std::string& host,
                uint64_t limit = kDefaultDirectoryLimit);

// For each new log. Most calls only add to a tally, so the cost per log does not grow with the directory.
void prune_logs_if_due(const std::string& directory, const std::string& host);

}  // namespace torchguard::trace
