#include "tool/diagnose/faults/devices.hpp"

#include "base/files.hpp"
#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

bool is_judged(const std::string& package) {
  return !base::matches_any(installs::device_tables().unjudged, package);
}

bool uses_cann(const DevicePackage& package) {
  return base::includes(installs::device_tables().ascend.users, package.id.name);
}

Faults device_faults(Process& process, const Accelerators& accelerators, int64_t cuda,
                     const std::vector<DevicePackage>& packages) {
  Faults faults = driver_mismatches(process, accelerators, cuda);
  // Under a driver on which CUDA does not start, what else it cannot do is beside the point.
  Accelerators rest = accelerators;
  std::erase_if(rest.drivers, [&](const installs::Driver& driver) { return driver.is_too_old_for(cuda); });
  for (const DevicePackage& package : packages) {
    add_faults(faults, gpu_code_faults(process, rest, package));
    add_faults(faults, kernels_of_package(process, accelerators, package));
  }
  if (std::ranges::any_of(packages, uses_cann)) add_faults(faults, kernels_of_cann(process, accelerators));
  for (Fault& fault : faults) fault.stops_device = !fault.is_note();
  return faults;
}

MaybeFault cpu_build(const World& world, const Accelerators& accelerators) {
  const installs::TorchBuild& torch = world.torch();
  if (accelerators.gpus.empty() || torch.version.empty() || torch.cuda != 0) return std::nullopt;
  return Fault{.code = Code::no_device_code,
               .facts = kRemark,
               .summary = torch.label() + " was built without CUDA, so it will not use the GPU",
               .culprit = torch.directory,
               .fixes = {torch_for_device(
                   world, accelerators.gpus[0],
                   accelerators.drivers.empty() ? installs::Driver() : accelerators.drivers[0])},
               .package = {"torch", torch.version}};
}

// A log from another machine has no torch to ask, but it names the runtime.
int64_t cuda_of_run(const Process& process) {
  if (process.log.torch.loaded && process.world.torch().cuda != 0) return process.world.torch().cuda;
  int64_t least = 0;
  for (const trace::Object* object : process.log.libraries()) {
    const int64_t major =
        base::library_stem(object->soname) == "libcudart" ? installs::major_version(object->soname) : 0;
    if (major != 0 && (least == 0 || major < least)) least = major;
  }
  return least;
}

// With the files that were not loaded, since the package may choose among them later.
std::vector<DevicePackage> packages_of_run(Process& process) {
  std::map<std::string, DevicePackage> by_label;
  for (const trace::Object* object : process.log.libraries()) {
    if (object->at_start() && process.world.is_python()) continue;
    const installs::Package* owner =
        installs::is_system_runtime(object->path) ? nullptr : process.owner(object->path);
    const bool is_torchs = process.world.is_torch_file(object->path);
    installs::PackageId id =
        owner != nullptr ? owner->id() : installs::PackageId{base::base_name(object->path)};
    if (is_torchs) id = {"torch", process.world.torch().version};
    if (!is_judged(id.name) || !process.has(object->path)) continue;
    const auto [known, is_new] = by_label.try_emplace(id.label(), DevicePackage{id});
    DevicePackage& package = known->second;
    add_file_once(package.files, process.world.located(object->path));
    if (!is_new || is_torchs || owner == nullptr) continue;
    const std::string site = base::site_directory(package.files[0]);
    if (!site.empty()) package.directories = {site + "/" + base::import_name(package.files[0])};
    if (owner->site == nullptr) continue;
    for (const auto& [path, record] : owner->site->libraries()) {
      if (record.package == owner) add_file_once(package.files, path);
    }
  }
  std::vector<DevicePackage> packages;
  packages.reserve(by_label.size());
  for (auto& [label, package] : by_label) packages.push_back(std::move(package));
  return packages;
}

}  // namespace

Faults device_faults_of_installs(Process& process, const Inventory& inventory) {
  const World& world = process.world;
  const Accelerators accelerators = accelerators_for(world);
  std::vector<DevicePackage> packages;
  for (const NativePackage* native : inventory.chosen()) {
    if (!is_judged(native->name)) continue;
    DevicePackage& package = packages.emplace_back(DevicePackage{native->id(), {}, native->directories});
    for (const NativeFile* file : native->files) {
      if (file->is_usable() && file->role != FileRole::other_python) package.files.push_back(file->path);
    }
  }
  const bool has_torch = inventory.is_chosen("torch");
  Faults faults = device_faults(process, accelerators, has_torch ? world.torch().cuda : 0, packages);
  if (MaybeFault remark = has_torch ? cpu_build(world, accelerators) : std::nullopt)
    faults.push_back(*remark);
  return faults;
}

Faults device_faults_of_run(Process& process, const Accelerators& accelerators) {
  const bool has_device = !accelerators.gpus.empty() || !accelerators.socs.empty();
  if (!has_device && accelerators.drivers.empty()) return {};
  return device_faults(
      process, accelerators, cuda_of_run(process),
      has_device && process.world.is_here() ? packages_of_run(process) : std::vector<DevicePackage>());
}

}  // namespace torchguard::tool
