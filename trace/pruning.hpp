// Keeps the default log directory within its limit.
#pragma once

#include <cstdint>
#include <string>

namespace torchguard::trace {

inline constexpr uint64_t kDefaultDirectoryLimit = uint64_t{256} << 20;

// Deletes the oldest logs beyond `limit` bytes, up to a thousand at a time, and says whether more may be
// left. It spares files with other names, logs that were written in the last ten minutes, and those of
// processes that still run on `host`.
bool prune_logs(const std::string& directory, const std::string& host,
                uint64_t limit = kDefaultDirectoryLimit);

// For each new log. Most calls only add to a tally, so the cost per log does not grow with the directory.
void prune_logs_if_due(const std::string& directory, const std::string& host);

}  // namespace torchguard::trace
