// Reads logs as they really arrive: cut short, gzipped, with CRLF or with records of a later release.
// Whatever cannot be read becomes a note on the log.
#pragma once

#include <stdexcept>

#include "trace/log.hpp"

namespace torchguard::trace {

inline constexpr size_t kLongestLine = size_t{16} << 20;
inline constexpr int kDeepestNesting = 32;

// The file cannot be opened, is no log, or is of a newer format.
struct UnreadableLog : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Reading it would take more than this, and a hundred times the size of its file. No real log does.
inline constexpr uint64_t kLeastMemoryAllowed = uint64_t{128} << 20;
struct OversizedLog : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// How much to keep. Skipped records are not parsed, which is most of the cost of reading. An outline has the
// process, its ranks, its ending and its loads without their predictions, and a fingerprint for the rest.
enum class Depth { process, outline, objects, events, bindings };

// From `objects` on, the brief log of a fork child is completed from its parent's.
Log read_log(const std::string& path, Depth depth = Depth::events);
// Where that is. Throws UnreadableLog if it is gone.
std::string parent_log_path(const Log& log);

// Adds JSON Lines to a log, which may still be empty.
void read_lines(std::string_view text, Log& log, Depth depth = Depth::events);

}  // namespace torchguard::trace
