// Packages ship one library in several builds, for each CUDA, FFmpeg or CPU, and use whichever loads.
#pragma once

#include "tool/world/inventory.hpp"

namespace torchguard::scan {

class Variants {
 public:
  // The other builds of this file in its package.
  std::vector<const NativeFile*> of(const NativeFile& file);

 private:
  using Families = std::map<std::string, std::vector<const NativeFile*>>;
  std::map<const Package*, Families> families_;
};

}  // namespace torchguard::scan
