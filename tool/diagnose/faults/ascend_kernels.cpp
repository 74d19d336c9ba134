// On Ascend, compiled operators lie in a directory for each SoC. CANN's come in a package of their own, which
// is easily left out, or taken for another SoC.
#include "base/files.hpp"
#include "installs/device_code.hpp"
#include "tool/diagnose/faults/devices.hpp"

namespace torchguard::tool {
namespace {

Strings socs_in(const std::string& kernels) {
  Strings socs;
  for (const std::string& name : base::list_directory(kernels)) {
    if (name.starts_with("ascend")) base::add_once(socs, name);
  }
  return socs;
}

// The directory of CANN's built-in operators, or "" if CANN is not found.
std::string operators_of_cann(const World& world) {
  Strings places;
  for (const Strings& root : installs::device_tables().ascend.roots) {
    if (!world.variable(root.at(0)).empty()) places.push_back(world.variable(root.at(0)) + root.at(1));
  }
  for (const std::string& place : places + installs::device_tables().ascend.places) {
    if (base::is_directory(place + "/built-in")) return base::normal_path(place + "/built-in");
  }
  return "";
}

Fault without_kernels(const Process& process, const Accelerators& accelerators, const std::string& who,
                      const std::string& soc, const std::string& place, const Strings& socs) {
  const bool is_certain =
      accelerators.is_device_named || ended_with(process, installs::device_tables().symptoms.no_kernels);
  Fault fault{Code::no_device_code, when(is_certain, kFatal), who + " has no kernels for " + soc, place};
  fault.cause = "the kernels of " + who + " for " + soc;
  fault.add("kernels", place);
  fault.add("it has", socs.empty() ? "none" : base::join(socs, " "));
  return fault;
}

// The directories of custom operators that a package keeps, up to two levels below its own.
Strings vendor_kernel_directories(const DevicePackage& package) {
  Strings found;
  for (const std::string& directory : package.directories) {
    for (const char* depth : {"", "/*", "/*/*"}) {
      found = found + base::expand_glob(base::escape_glob(directory) + depth + "/vendors/*" +
                                        installs::device_tables().ascend.kernels);
    }
  }
  return found;
}

}  // namespace

Faults kernels_of_cann(Process& process, const Accelerators& accelerators) {
  if (accelerators.socs.empty()) return {};
  const std::string operators = operators_of_cann(process.world);
  if (operators.empty()) return {};
  const std::string kernels = operators + installs::device_tables().ascend.kernels;
  const Strings socs = socs_in(kernels);
  Faults faults;
  for (const std::string& soc : accelerators.socs) {
    const std::string& package = installs::device_tables().ascend.socs.at(soc).package;
    if (package.empty() || base::includes(socs, soc)) continue;
    faults.push_back(without_kernels(process, accelerators, "CANN", soc, kernels, socs));
    faults.back().package = {"CANN"};
    faults.back().fixes = {advice("install " + package + ", of the same release as the toolkit")};
  }
  return faults;
}

Faults kernels_of_package(Process& process, const Accelerators& accelerators, const DevicePackage& package) {
  if (accelerators.socs.empty()) return {};
  Strings socs;
  std::string place;
  for (const std::string& file : package.files) {
    const installs::DeviceCode code = installs::device_code_of(file);
    if (!code.is_known) return {};
    if (place.empty() && !code.socs.empty()) place = file;
    for (const std::string& soc : code.socs) base::add_once(socs, soc);
  }
  for (const std::string& kernels : vendor_kernel_directories(package)) {
    if (place.empty()) place = kernels;
    for (const std::string& soc : socs_in(kernels)) base::add_once(socs, soc);
  }
  Faults faults;
  for (const std::string& soc : accelerators.socs) {
    if (socs.empty() || base::includes(socs, soc)) continue;
    faults.push_back(without_kernels(process, accelerators, package.id.label(), soc, place, socs));
    faults.back().package = package.id;
    faults.back().fixes = {advice("install a build of " + package.id.name + " for " + soc +
                                  ", or build it from source on that machine")};
  }
  return faults;
}

}  // namespace torchguard::tool
