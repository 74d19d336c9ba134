#include "tool/diagnose/faults/devices.hpp"

#include "base/files.hpp"
#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

bool is_checked(const std::string& package) {
  return !base::matches_any(installs::device_tables().unjudged, package);
}

bool uses_cann(const DevicePackage& package) {
  return base::includes(installs::device_tables().ascend.users, package.id.name);
}

Faults device_faults(Process& process, const Accelerators& accelerators, int64_t cuda,
                     const std::vector<DevicePackage>& packages) {
  Faults faults = driver_mismatches(process, accelerators, cuda);
  // If CUDA does not even start under a driver, there is no point in checking GPU code against it.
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
  installs::Driver driver;
  if (!accelerators.drivers.empty()) driver = accelerators.drivers[0];
  return Fault{.code = Code::no_device_code,
               .facts = kHarmless,
               .summary = torch.label() + " was built without CUDA, so it will not use the GPU",
               .culprit = torch.directory,
               .fixes = {torch_for_device(world, accelerators.gpus[0], driver)},
               .package = {"torch", torch.version}};
}

// A log from another machine has no torch to ask, but it names the runtime.
int64_t cuda_of_run(const Process& process) {
  if (process.log.torch.loaded && process.world.torch().cuda != 0) return process.world.torch().cuda;
  int64_t least = 0;
  for (const trace::Object* object : process.log.libraries()) {
    if (base::library_stem(object->soname) != "libcudart") continue;
    const int64_t major = installs::major_version(object->soname);
    if (major != 0 && (least == 0 || major < least)) least = major;
  }
  return least;
}

// Adds the libraries that were not loaded too, since the package may choose among them later.
void add_rest_of_package(const installs::Package& owner, DevicePackage& package) {
  const std::string site = base::site_directory(package.files[0]);
  if (!site.empty()) package.directories = {site + "/" + base::import_name(package.files[0])};
  if (owner.site == nullptr) return;
  for (const auto& [path, record] : owner.site->libraries()) {
    if (record.package == &owner) add_file_once(package.files, path);
  }
}

// The packages that a process has loaded a library of. A library without a package stands for itself.
std::vector<DevicePackage> packages_of_run(Process& process) {
  std::map<std::string, DevicePackage> by_label;
  for (const trace::Object* object : process.log.libraries()) {
    if (object->at_start() && process.world.is_python()) continue;
    const installs::Package* owner = nullptr;
    if (!installs::is_system_runtime(object->path)) owner = process.owner(object->path);
    const bool is_torchs = process.world.is_torch_file(object->path);
    installs::PackageId id{base::base_name(object->path)};
    if (is_torchs) {
      id = {"torch", process.world.torch().version};
    } else if (owner != nullptr) {
      id = owner->id();
    }
    if (!is_checked(id.name) || !process.has(object->path)) continue;
    const auto [known, is_new] = by_label.try_emplace(id.label(), DevicePackage{id});
    add_file_once(known->second.files, process.world.located(object->path));
    if (is_new && !is_torchs && owner != nullptr) add_rest_of_package(*owner, known->second);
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
    if (!is_checked(native->name)) continue;
    DevicePackage& package = packages.emplace_back(DevicePackage{native->id(), {}, native->directories});
    for (const NativeFile* file : native->files) {
      if (file->is_usable() && file->role != FileRole::other_python) package.files.push_back(file->path);
    }
  }
  if (!inventory.is_chosen("torch")) return device_faults(process, accelerators, 0, packages);
  Faults faults = device_faults(process, accelerators, world.torch().cuda, packages);
  if (MaybeFault note = cpu_build(world, accelerators)) faults.push_back(*note);
  return faults;
}

Faults device_faults_of_run(Process& process, const Accelerators& accelerators) {
  const bool has_device = !accelerators.gpus.empty() || !accelerators.socs.empty();
  if (!has_device && accelerators.drivers.empty()) return {};
  const int64_t cuda = cuda_of_run(process);
  std::vector<DevicePackage> packages;
  if (has_device && process.world.is_here()) packages = packages_of_run(process);
  return device_faults(process, accelerators, cuda, packages);
}

}  // namespace torchguard::tool
