// The checks of drivers and of device code. Each fault is an error if the user named the device or driver, or
// if the run ended with its error. For one that was only found here it is a warning.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/process.hpp"
#include "tool/world/accelerators.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {

// A package's libraries, to be judged together: one may be for each GPU.
struct DevicePackage {
  installs::PackageId id;
  Strings files;
  Strings directories{};  // its own
};

// In driver_mismatch.cpp. `cuda` is the major version of the runtime in use, or 0.
Faults driver_mismatches(Process& process, const Accelerators& accelerators, int64_t cuda);
// What to say of a torch that would run on this GPU, if one is given, and under this driver.
Fix torch_for_device(const World& world, std::optional<int> gpu, const installs::Driver& driver);

// In gpu_code.cpp and ascend_kernels.cpp.
Faults gpu_code_faults(Process& process, const Accelerators& accelerators, const DevicePackage& package);
Faults kernels_of_package(Process& process, const Accelerators& accelerators, const DevicePackage& package);
Faults kernels_of_cann(Process& process, const Accelerators& accelerators);

// All of those, in devices.cpp: for the chosen packages of a scan, and for what a process has loaded.
Faults device_faults_of_installs(Process& process, const Inventory& inventory);
Faults device_faults_of_run(Process& process, const Accelerators& accelerators);

inline bool ended_with(const Process& process, const Strings& symptoms) {
  return base::matches_any(symptoms, process.death.exception);
}

}  // namespace torchguard::tool
