// Where logs live and what they are called.
#pragma once

#include "base/files.hpp"
#include "trace/records.hpp"

namespace torchguard::trace {

inline constexpr size_t kTimeDigits = 16;

// torchguard/ under the XDG state directory, or "" with no home.
std::string default_log_directory(const base::Environment& environment);

// STARTED-HOST-PID[-RUN].jsonl: unique across the nodes of a job, and in order of time when sorted.
std::string log_file_name(const ProcessRecord& process);
// Whether a file has the name of a log of this `torchguard run`.
bool is_log_of_run(std::string_view name, const std::string& run);
// A host's name as it stands in that.
std::string file_name_part(std::string text);

// `run` leaves this file, with the name that a log would have had, when its command wrote no log.
inline constexpr const char* kNoLogFile = ".no-log";

// Opens, appends and closes, since hosts close and reuse descriptors. Returns the bytes written; if
// short, errno says why. Safe in a signal handler.
size_t append_to_log(const char* path, std::string_view lines, base::Signals signals = base::Signals::block);

// Where torch and triton keep the libraries that they compile during a run.
inline constexpr const char* kCodeCacheVariables[] = {"TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR",
                                                      "TRITON_CACHE_DIR"};

// The variables that a log may hold: those, and the ones that steer the loader, Python's imports or the
// guard.
bool is_logged_variable(std::string_view name);

}  // namespace torchguard::trace
