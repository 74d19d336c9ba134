// The checks of drivers and of device code. Each fault is an error if the user named the device or driver, or
// if the run ended with its error. It is a warning if the device or driver was only detected on this machine.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/process.hpp"
#include "tool/world/accelerators.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {

// The libraries of one package. They are checked together, because a package may have one for each GPU.
struct DevicePackage {
  installs::PackageId id;
  Strings files;
  Strings directories{};  // the package's own directories
};

// In driver_mismatch.cpp. `cuda` is the major version of the runtime in use, or 0.
Faults driver_mismatches(Process& process, const Accelerators& accelerators, int64_t cuda);
// Advice on which torch would run under this driver, and on this GPU if one is given.
Fix torch_for_device(const World& world, std::optional<int> gpu, const installs::Driver& driver);

// In gpu_code.cpp and ascend_kernels.cpp.
Faults gpu_code_faults(Process& process, const Accelerators& accelerators, const DevicePackage& package);
Faults kernels_of_package(Process& process, const Accelerators& accelerators, const DevicePackage& package);
Faults kernels_of_cann(Process& process, const Accelerators& accelerators);

// All of those, in devices.cpp: for the chosen packages of a scan, and for what a process has loaded.
Faults device_faults_of_installs(Process& process, const Inventory& inventory);
Faults device_faults_of_run(Process& process, const Accelerators& accelerators);

// The culprit of a fault of the driver.
inline std::string file_or_label(const installs::Driver& driver) {
  return driver.file.empty() ? driver.label() : driver.file;
}

// Whether the exception that ended the process matches one of these patterns.
inline bool ended_with(const Process& process, const Strings& symptoms) {
  return base::matches_any(symptoms, process.death.exception);
}

}  // namespace torchguard::tool
