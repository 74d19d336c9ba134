// A log's objects as a tree: each under the one that first needed or opened it.
#pragma once

#include "trace/log.hpp"

namespace torchguard::tool {

struct TreeRow {
  size_t depth = 0;
  std::string name;
  std::string path;  // for a failed load, the error
  std::string reason;
  bool failed = false;
  bool by_policy = false;
};

// Depth first.
std::vector<TreeRow> load_tree(const trace::Log& log);

}  // namespace torchguard::tool
