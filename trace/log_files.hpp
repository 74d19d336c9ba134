// Where logs live and what they are called.
#pragma once

#include "trace/records.hpp"

namespace torchguard::trace {

inline constexpr uint64_t kDefaultDirectoryLimit = uint64_t{256} << 20;

// torchguard/ under the XDG state directory, or "" with no home.
std::string default_log_directory(const base::Environment& environment);

// STARTED-HOST-PID[-RUN].jsonl: unique across the nodes of a job, and in order of time when sorted.
std::string log_file_name(const Process& process);

// Deletes the oldest logs beyond `limit` bytes. It spares those written in the last ten minutes,
// which may belong to a running job, and files with other names.
void prune_logs(const std::string& directory, uint64_t limit = kDefaultDirectoryLimit);

// Opens, appends and closes, since hosts close and reuse descriptors. Returns the bytes written; if
// short, errno says why. Safe in a signal handler.
size_t append_to_log(const char* path, std::string_view lines);

// The variables that a log may hold: those that steer the loader, Python's imports or the guard.
bool is_logged_variable(std::string_view name);

}  // namespace torchguard::trace
