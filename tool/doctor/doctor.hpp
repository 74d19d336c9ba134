// `torchguard doctor`: runs what fails, explains that, and tries the cures.
#pragma once

#include "tool/cure/trial.hpp"
#include "tool/world/guard_environment.hpp"

namespace torchguard::tool {

struct DoctorOptions {
  std::string python;
  std::string format;
  int timeout = 300;
  bool save = false;
  bool no_ptrace = false;
  PolicyChoice policy;
  bool has_dashes = false;
  Strings arguments;
};

// What is to be run, and how. Throws BadInput.
TrialSetup setup_for(const DoctorOptions& options);

// Whether it works, or does now.
bool doctor(const DoctorOptions& options);

}  // namespace torchguard::tool
