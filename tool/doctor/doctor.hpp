// `torchguard doctor`: runs what fails, explains that, and tries the cures.
#pragma once

#include "tool/cure/target.hpp"

namespace torchguard::tool {

struct DoctorOptions : TargetOptions {
  std::string format;
  bool save = false;
};

// Whether it works, or does now.
bool doctor(const DoctorOptions& options);

}  // namespace torchguard::tool
