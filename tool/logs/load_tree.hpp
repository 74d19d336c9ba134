// A log's objects as a tree: each under the one that first needed or opened it.
#pragma once

#include "trace/log.hpp"

namespace torchguard::tool {

struct TreeRow {
  size_t depth = 0;
  std::string name;
  std::string path;  // "" if it was not found
  std::string reason;
  bool failed = false;  // it is part of a load that failed
  bool by_policy = false;
  std::string as_logged{};  // the path as the log has it
  std::string error{};      // of the failed load, in its first row

  std::string path_text() const { return path.empty() ? "not found" : path; }
};

// A file that a load would have mapped, had it worked.
struct UnloadedFile {
  const trace::Load* load;
  const trace::Planned* entry;
  size_t depth;
  std::string needed_by;
};

// The files of the loads that failed or that the process died in: each load once, and depth first.
std::vector<UnloadedFile> unloaded_files(const trace::Log& log);
std::string why_unloaded(const trace::Load& load);

// Depth first.
std::vector<TreeRow> load_tree(const trace::Log& log);

}  // namespace torchguard::tool
