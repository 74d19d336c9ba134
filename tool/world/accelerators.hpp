// The accelerators that an environment is judged for: those that the user names, or else this machine's. All
// is read from files. Starting a real driver has side effects, so none is ever loaded here.
#pragma once

#include "installs/devices.hpp"
#include "tool/world/world.hpp"

namespace torchguard::tool {

struct Accelerators {
  std::vector<int> gpus;  // NVIDIA's, by compute capability
  Strings socs;           // Ascend's
  std::vector<installs::Driver> drivers;
  std::string kernel_module;  // its version, if the driver is this machine's
  bool is_device_named = false;
  bool is_driver_named = false;

  // Such as "sm_90, driver 580.65.06"; "" if there is none.
  std::string text() const;
};

// From here on, every scan is for a machine with these. Throws BadInput.
void name_accelerators(const Strings& devices, const Strings& drivers);

// Those that the user named. If none were, this machine's, with the driver that a program of this world would
// load. An image has none of its own.
Accelerators accelerators_for(const World& world);

// Those of the machine that a log is from. Only its driver is in the log; more is known if it is this
// machine.
Accelerators accelerators_of(const trace::Log& log);

// Whether a program of this world could find any driver of an accelerator.
bool may_have_accelerator(const World& world);

}  // namespace torchguard::tool
