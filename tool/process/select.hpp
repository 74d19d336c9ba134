// Turns a LOG argument into logs, and reads many of them on all cores.
#pragma once

#include <functional>

#include "tool/common/basics.hpp"
#include "trace/reader.hpp"

namespace torchguard::tool {

struct NoLogs : BadInput {
  using BadInput::BadInput;
};

// TORCHGUARD_LOG_DIR, or the default; "" if there is neither.
std::string log_directory();

// The logs in a directory and its subdirectories, oldest first.
Strings logs_in(const std::string& directory);

// A file, a directory, or with "" the latest run. Throws NoLogs if that gives none.
Strings select_logs(const std::string& argument);

// The same for several arguments, or for none.
Strings select_logs(const Strings& arguments);

// Calls `visit` from several threads, with progress on a terminal. A file that cannot be read is
// reported and returned; if none can be read, that is an error.
Strings for_each_log(const Strings& paths, trace::Depth depth,
                     const std::function<void(size_t, trace::Log&)>& visit);

// What `reduce` keeps of each readable log, in order. Only a few logs are in memory at once.
template <class Reduce>
auto map_logs(const Strings& paths, trace::Depth depth, const Reduce& reduce, Strings* unreadable = nullptr) {
  using Reduced = std::invoke_result_t<Reduce, trace::Log&>;
  std::vector<std::optional<Reduced>> slots(paths.size());
  const Strings errors =
      for_each_log(paths, depth, [&](size_t index, trace::Log& log) { slots[index] = reduce(log); });
  if (unreadable != nullptr) *unreadable = errors;
  std::vector<Reduced> results;
  for (std::optional<Reduced>& slot : slots) {
    if (slot) results.push_back(std::move(*slot));
  }
  return results;
}

// Of the processes of a run, the one that did the work: it failed to load something, or is the main one.
trace::Log main_log(const Strings& paths, trace::Depth depth);

}  // namespace torchguard::tool
