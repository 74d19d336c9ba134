// NVIDIA's driver has two parts: libcuda, and a kernel module. CUDA starts only if libcuda is at least of the
// runtime's major version, and of the module's very version. A later libcuda is meant to work too, as
// "forward compatibility", but does only on GPUs for data centres.
#include "base/files.hpp"
#include "installs/catalogue.hpp"
#include "tool/diagnose/faults/devices.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
namespace {

using installs::device_tables;
using installs::Driver;

Fix driver_upgrade_for(const Driver& driver, int64_t cuda) {
  const std::string least = base::value_of(device_tables().least_driver, std::to_string(cuda));
  const std::string get_one = "get a driver for CUDA " + std::to_string(cuda);
  if (least.empty()) return advice(get_one);
  // A Jetson's driver has no version of its own, and comes only with its system.
  if (driver.version.empty()) return advice(get_one + " (on a PC or a server, " + least + " or later)");
  return advice("upgrade NVIDIA's driver to " + least + " or later");
}

Fault old_driver(Process& process, const Accelerators& accelerators, const Driver& driver, int64_t cuda) {
  const installs::TorchBuild& torch = process.world.torch();
  const bool is_for_torch = torch.cuda == cuda;
  const std::string user = is_for_torch ? torch.label() : "the program";
  const bool is_certain =
      accelerators.is_driver_named || ended_with(process, device_tables().symptoms.old_driver);
  Fault fault{
      Code::driver_mismatch, when(is_certain, kFatal),
      user + " is for CUDA " + std::to_string(cuda) + ", and " + driver.label() + " is too old for that",
      file_or_label(driver)};
  if (!driver.file.empty()) fault.add("driver", driver.file);
  fault.explain("The import works, and then no GPU is seen.");
  fault.fixes.push_back(driver_upgrade_for(driver, cuda));
  if (!is_for_torch) return fault;
  fault.package = {"torch", torch.version};
  std::optional<int> gpu;
  if (!accelerators.gpus.empty()) gpu = accelerators.gpus[0];
  fault.fixes.push_back(torch_for_device(process.world, gpu, driver));
  return fault;
}

// Copies of libcuda of other versions: beside the loaded one, and wherever else the loader looks.
std::vector<Driver> other_copies(Process& process, const Driver& loaded) {
  Strings directories =
      Strings{base::directory_name(loaded.file)} + process.log.process.loader.default_directories;
  for (const std::string& copy : process.copies_on_path("libcuda.so.1", process.world.search().executable()))
    directories.push_back(base::directory_name(base::real_path(copy)));
  std::vector<Driver> copies;
  for (const std::string& directory : directories) {
    for (const std::string& file :
         base::expand_glob(base::escape_glob(base::normal_path(directory)) + "/libcuda.so.*")) {
      const std::optional<Driver> copy = Driver::of_file(file);
      if (copy && copy->version != loaded.version) copies.push_back(*copy);
    }
  }
  return copies;
}

// The copy of libcuda that matches the kernel module. If the module's version is not known, that is the copy
// with NVML beside it, which no compat package has.
std::optional<Driver> copy_of_the_host(Process& process, const Driver& loaded, const std::string& module) {
  if (!process.world.is_here()) return std::nullopt;
  const auto matches_module = [&](const Driver& copy) {
    if (!module.empty()) return copy.version == module;
    return base::exists(base::directory_name(copy.file) + "/libnvidia-ml.so." + copy.version);
  };
  for (const Driver& copy : other_copies(process, loaded)) {
    if (matches_module(copy)) return copy;
  }
  return std::nullopt;
}

void add_switch_of_driver(Process& process, const Driver& loaded, const Driver& right, Fault& fault) {
  fault.add("right copy", right.file);
  const bool hides_it = base::directory_name(loaded.file) != base::directory_name(right.file);
  for (const trace::Object* object : process.log.libraries()) {
    if (object->realpath != loaded.file) continue;
    fault.cause = "the copy " + object->path;  // the same as for any copy that hides another on the path
    if (!hides_it) continue;
    if (Fix fix = take_off_library_path(process, object->path); !fix.empty()) fault.fixes.push_back(fix);
  }
  if (Fix fix = preload(process, {right.file}); !fix.empty()) fault.fixes.push_back(fix);
}

MaybeFault kernel_module_mismatch(Process& process, const Accelerators& accelerators, const Driver& driver) {
  const std::string& module = accelerators.kernel_module;
  const auto& symptoms = device_tables().symptoms;
  const bool is_newer = ended_with(process, symptoms.newer_than_module);
  const bool has_failed = is_newer || ended_with(process, symptoms.older_than_module);
  const bool is_older = !module.empty() && !driver.version.empty() &&
                        installs::compare_driver_versions(driver.version, module) < 0;
  if (driver.file.empty() || !(has_failed || is_older)) return std::nullopt;
  Fault fault{.code = Code::driver_mismatch, .facts = when(has_failed, kFatal), .culprit = driver.file};
  if (is_newer) {
    fault.summary = driver.file + " is later than the kernel module";
    fault.explain("Only GPUs for data centres allow that; on this one CUDA fails with error 804.");
  } else {
    fault.summary = driver.file + " is not of the same release as the kernel module";
    fault.explain("CUDA then fails with error 803.");
  }
  if (!module.empty()) fault.summary += ", " + module;
  if (const std::optional<Driver> right = copy_of_the_host(process, driver, module)) {
    add_switch_of_driver(process, driver, *right, fault);
  } else if (is_newer) {
    fault.fixes.push_back(advice("remove the compat driver, or upgrade the host's driver to " +
                                 driver.version + "; if that was upgraded a moment ago, reboot"));
  } else {
    fault.fixes.push_back(advice("remove this copy of the driver, so that the host's is found"));
  }
  return fault;
}

}  // namespace

Fix torch_for_device(const World& world, std::optional<int> gpu, const Driver& driver) {
  const std::string what = gpu ? "compute capability " + installs::capability_text(*gpu) : "this driver";
  if (gpu && base::includes(device_tables().tegra, *gpu))
    return advice("install the torch that was built for your JetPack; PyPI's is not for " + what);
  for (const installs::DeviceTables::TorchBuilds& builds : device_tables().torch) {
    const bool has_code = !gpu || (builds.least_gpu <= *gpu && *gpu <= builds.greatest_gpu);
    if (world.facts().arch != "x86_64" || !has_code || driver.is_too_old_for(builds.cuda)) continue;
    // The CUDA wheels of two major versions own the same files, so it cannot go over the present one.
    return advice("use a torch for CUDA " + std::to_string(builds.cuda) + " and " + what +
                  ", in a new environment: pip install " + base::shell_quote("torch" + builds.releases));
  }
  std::string text = "use a torch that was built for " + what;
  if (driver.cuda) text += ", with CUDA " + std::to_string(driver.cuda->first);
  return advice(text);
}

Faults driver_mismatches(Process& process, const Accelerators& accelerators, int64_t cuda) {
  Faults faults;
  for (const Driver& driver : accelerators.drivers) {
    // With the right copy, the driver may well be new enough.
    if (MaybeFault fault = kernel_module_mismatch(process, accelerators, driver)) {
      faults.push_back(*fault);
    } else if (driver.is_too_old_for(cuda) || (cuda != 0 && !driver.cuda && driver.version.empty() &&
                                               ended_with(process, device_tables().symptoms.old_driver))) {
      faults.push_back(old_driver(process, accelerators, driver, cuda));
    }
  }
  return faults;
}

}  // namespace torchguard::tool
