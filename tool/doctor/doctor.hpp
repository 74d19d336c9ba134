// `torchguard doctor`: runs what fails, explains that, and tries the fixes.
#pragma once

#include "tool/fix_search/target.hpp"

namespace torchguard::tool {

struct DoctorOptions : TargetOptions {
  std::string format;
  bool save = false;
};

// Whether it works, or does now.
bool doctor(const DoctorOptions& options);

}  // namespace torchguard::tool
