// A package has no code for the GPU, or only code that the driver is too old to take.
//
// Partial coverage is normal: many source files are compiled for only a few GPUs, and a package may have a
// whole library for each GPU. So a package is blamed only if none of its code runs, and torch only if most
// of its code does not.
#include "installs/catalogue.hpp"
#include "installs/device_code.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/devices.hpp"
#include "tool/diagnose/fixes/rebuild.hpp"

namespace torchguard::tool {
namespace {

using installs::Driver;
using installs::GpuFit;

struct GpuFile {
  std::string path;
  installs::DeviceCode code;
};

// How many of a file's compilation units run on one GPU, and how many do not.
struct FileOnGpu {
  const GpuFile* file;
  std::map<GpuFit, size_t> units;

  size_t count(GpuFit fit) const { return units.contains(fit) ? units.at(fit) : 0; }
  size_t usable() const { return count(GpuFit::runs) + count(GpuFit::unsure); }
};

// Whether two files are builds for different CUDA releases, as libops_cuda128.so and libops_cuda130.so are.
bool are_cuda_variants(const std::string& a, const std::string& b) {
  const auto without_digits = [](std::string text) {
    text = base::base_name(text);
    std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
    return text;
  };
  return base::matches_any({"*cu*[0-9][0-9]*"}, base::library_stem(a)) &&
         without_digits(a) == without_digits(b);
}

class GpuCodeCheck {
 public:
  GpuCodeCheck(Process& process, const Accelerators& accelerators, const DevicePackage& package,
               const std::vector<GpuFile>& files, int gpu, const Driver& driver)
      : process_(process), accelerators_(accelerators), package_(package), gpu_(gpu), driver_(driver) {
    for (const GpuFile& file : files) {
      FileOnGpu& judged = files_.emplace_back(FileOnGpu{&file});
      for (const installs::GpuUnit& unit : file.code.units)
        ++judged.units[installs::fit_of(unit, gpu, driver)];
    }
    std::ranges::stable_sort(files_, std::greater(),
                             [](const FileOnGpu& one) { return one.file->code.units.size(); });
  }

  MaybeFault run() const {
    for (const FileOnGpu& one : files_) {
      if (needs_newer_driver(one)) return newer_code(one);
    }
    const bool has_failed = ended_with(process_, installs::device_tables().symptoms.no_code);
    const std::string summary = package_.id.label() + " has no GPU code for " + gpu_name();
    if (lacks_code())
      return no_code(files_[0], summary, when(accelerators_.is_device_named || has_failed, kFatal));
    if (!has_any(GpuFit::runs)) {
      const Facts facts = has_failed ? kFatal : kHarmless;
      return no_code(files_[0], summary + " itself; that for desktop GPUs may not run on a Jetson", facts);
    }
    if (!has_failed) return std::nullopt;
    const auto loaded = std::ranges::find_if(files_, [&](const FileOnGpu& one) {
      return one.usable() == 0 && process_.log.object_at(one.file->path) != nullptr;
    });
    if (loaded == files_.end()) return std::nullopt;
    return no_code(*loaded, base::base_name(loaded->file->path) + " of " + summary, kSuspected);
  }

 private:
  bool is_torch() const {
    return process_.world.is_torch_file(files_[0].file->path) || package_.id.name == "torch";
  }
  bool has_any(GpuFit fit) const {
    return std::ranges::any_of(files_, [&](const FileOnGpu& one) { return one.count(fit) > 0; });
  }
  std::string gpu_name() const { return "sm_" + std::to_string(gpu_); }

  // Whether the file would run under a newer driver, and no variant of it runs under this one.
  bool needs_newer_driver(const FileOnGpu& one) const {
    const auto serves_instead = [&](const FileOnGpu& other) {
      return other.usable() > 0 && are_cuda_variants(one.file->path, other.file->path);
    };
    return one.usable() == 0 && one.count(GpuFit::needs_newer_driver) > 0 &&
           std::ranges::none_of(files_, serves_instead);
  }

  bool lacks_code() const {
    const FileOnGpu& largest = files_[0];
    if (is_torch()) return 2 * largest.count(GpuFit::none) > largest.file->code.units.size();
    return !has_any(GpuFit::runs) && !has_any(GpuFit::unsure);
  }

  Fault about(const FileOnGpu& one, Code code, Facts facts, const std::string& summary) const {
    Fault fault{code, facts, summary, one.file->path};
    fault.package = package_.id;
    fault.cause = "the code of " + package_.id.label() + " for " + gpu_name();
    if (code == Code::driver_mismatch) fault.cause += " under " + driver_.label();
    fault.add("library", one.file->path);
    fault.add("it has", base::join(one.file->code.targets(), " "));
    if (!is_torch()) add_other_releases(process_, {one.file->path}, fault);
    return fault;
  }

  Fix build_for_gpu(const FileOnGpu& one) const {
    if (is_torch()) return torch_for_device(process_.world, gpu_, driver_);
    const std::string list = installs::capability_text(gpu_);
    if (const installs::Package* owner = process_.distribution(one.file->path)) {
      const std::optional<Fix> again = rebuild(process_.world, *owner);
      if (again && again->changes_files())
        return Fix{{SetVariable{"TORCH_CUDA_ARCH_LIST", "", list}}}.followed_by(*again);
    }
    return advice("install a build of " + package_.id.name + " for compute capability " + list +
                  ", or build it from source with TORCH_CUDA_ARCH_LIST=" + list);
  }

  Fault no_code(const FileOnGpu& one, const std::string& summary, Facts facts) const {
    Fault fault = about(one, Code::no_device_code, facts, summary);
    fault.explain("It imports, and its kernels fail with \"no kernel image is available\".");
    fault.fixes = {build_for_gpu(one)};
    return fault;
  }

  // The latest version of PTX that the file has for this GPU and that the driver cannot compile.
  std::optional<installs::TwoPartVersion> ptx_beyond_driver(const FileOnGpu& one) const {
    std::optional<installs::TwoPartVersion> ptx;
    for (const installs::GpuUnit& unit : one.file->code.units) {
      for (const installs::GpuEntry& entry : unit) {
        if (entry.is_ptx && installs::fit_of(entry, gpu_, {}) != GpuFit::none &&
            driver_.is_too_old_for_ptx(entry.ptx))
          ptx = std::max(ptx, {entry.ptx});
      }
    }
    return ptx;
  }

  // Code is too new for a driver either in its version of PTX, or because it is compressed with zstd.
  Fault newer_code(const FileOnGpu& one) const {
    std::string what;
    std::string wanted_driver;
    if (const std::optional<installs::TwoPartVersion> ptx = ptx_beyond_driver(one)) {
      const std::string version = installs::version_text(*ptx);
      what = "only PTX " + version + " for " + gpu_name() + ", which " + driver_.label() + " cannot compile";
      wanted_driver = installs::least_driver_for_ptx(*ptx);
      if (wanted_driver.empty()) wanted_driver = "one for PTX " + version;
    } else {
      what = "GPU code that is packed with zstd, which " + driver_.label() + " cannot unpack";
      wanted_driver = "one for CUDA " + installs::version_text(installs::device_tables().zstd_cuda);
    }
    const bool is_certain =
        accelerators_.is_driver_named || ended_with(process_, installs::device_tables().symptoms.new_code);
    Fault fault = about(one, Code::driver_mismatch, when(is_certain, kFatal),
                        base::base_name(one.file->path) + " of " + package_.id.label() + " has " + what);
    fault.culprit = file_or_label(driver_);
    fault.files = {one.file->path};
    fault.fixes = {advice("upgrade NVIDIA's driver to " + wanted_driver + " or later"), build_for_gpu(one)};
    return fault;
  }

  Process& process_;
  const Accelerators& accelerators_;
  const DevicePackage& package_;
  int gpu_;
  const Driver& driver_;
  std::vector<FileOnGpu> files_;  // the largest first
};

}  // namespace

Faults gpu_code_faults(Process& process, const Accelerators& accelerators, const DevicePackage& package) {
  if (accelerators.gpus.empty()) return {};
  std::vector<GpuFile> files;
  for (const std::string& path : package.files) {
    // A package may bring NVIDIA's libraries along.
    if (installs::family_of(path).is_of_cuda()) continue;
    GpuFile file{path, installs::device_code_of(path)};
    if (!file.code.is_known) return {};
    if (!file.code.units.empty()) files.push_back(std::move(file));
  }
  if (files.empty()) return {};
  std::vector<Driver> drivers = accelerators.drivers;
  if (drivers.empty()) drivers.emplace_back();  // an unknown driver, which is too old for nothing
  Faults faults;
  for (const int gpu : accelerators.gpus) {
    for (const Driver& driver : drivers) {
      if (MaybeFault fault = GpuCodeCheck(process, accelerators, package, files, gpu, driver).run())
        add_fault(faults, *fault);
    }
  }
  return faults;
}

}  // namespace torchguard::tool
