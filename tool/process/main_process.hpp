// Which process of a run is the one to describe: not a launcher, and not a DataLoader worker.
#pragma once

#include "trace/log.hpp"

namespace torchguard::tool {

struct ProcessSketch {
  static ProcessSketch of(const trace::Log& log);

  std::string host;
  std::string program;
  int pid = 0;
  int parent = 0;
  std::optional<int> rank;
  bool forked = false;
  bool has_torch = false;
  size_t libraries = 0;
};

// The index of the one that loaded most, of those that are no worker of another.
size_t main_process(const std::vector<ProcessSketch>& processes);

}  // namespace torchguard::tool
