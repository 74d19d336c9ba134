#include "tool/world/accelerators.hpp"

#include <sys/utsname.h>

#include "base/files.hpp"
#include "base/root.hpp"
#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

using installs::device_tables;
using installs::Driver;

Accelerators g_named_accelerators;

int64_t number_in_file(const std::string& file) {
  return std::strtoll(base::read_file(file, 64).value_or("").c_str(), nullptr, 16);
}

void add_pci_device(const std::string& directory, Accelerators& found) {
  constexpr int64_t kDisplayClass = 3;
  const int64_t vendor = number_in_file(directory + "/vendor");
  if (vendor != device_tables().nvidia_vendor && vendor != device_tables().ascend.vendor) return;
  const int64_t device = number_in_file(directory + "/device");
  if (vendor == device_tables().ascend.vendor) {
    for (const auto& [name, soc] : device_tables().ascend.socs) {
      if (soc.pci == device) base::add_once(found.socs, name);
    }
  } else if (number_in_file(directory + "/class") >> 16 == kDisplayClass) {
    for (const std::vector<int64_t>& row : device_tables().nvidia_pci) {
      // Each row has the first and last device of a range, and their compute capability.
      if (row.at(0) <= device && device <= row.at(1)) base::add_once(found.gpus, static_cast<int>(row.at(2)));
    }
  }
}

std::string version_of_kernel_module() {
  const std::string listed = base::read_file("/proc/driver/nvidia/version", 4096).value_or("");
  const std::string text =
      base::read_file("/sys/module/nvidia/version", 64).value_or(listed.substr(0, listed.find('\n')));
  for (const std::string& word : base::split(text, " \n")) {
    if (base::contains(word, ".") && Driver::of_version(word)) return word;
  }
  return "";
}

// A Jetson's release file begins "# R36 (release)".
std::optional<Driver> driver_of_jetson() {
  const Strings words = base::split(base::read_file("/etc/nv_tegra_release", 256).value_or(""), " ");
  if (words.size() < 2 || !words[1].starts_with('R')) return std::nullopt;
  const std::string cuda = base::value_of(device_tables().jetson_cuda, words[1].substr(1));
  if (cuda.empty()) return std::nullopt;
  return Driver{.cuda = installs::two_part_version(cuda)};
}

const Accelerators& devices_of_this_machine() {
  static const Accelerators here = [] {
    Accelerators found{.kernel_module = version_of_kernel_module()};
    for (const std::string& name : base::list_directory("/sys/bus/pci/devices"))
      add_pci_device("/sys/bus/pci/devices/" + name, found);
    for (const std::string& name :
         base::split(base::read_file("/proc/device-tree/compatible", 4096).value_or(""), base::kNul)) {
      const auto gpu = device_tables().jetson_gpus.find(name.substr(name.find(',') + 1));
      if (gpu != device_tables().jetson_gpus.end()) base::add_once(found.gpus, static_cast<int>(gpu->second));
    }
    return found;
  }();
  return here;
}

// On a Jetson the system's release implies the driver, unless this is a forward-compatibility driver.
void add_driver_at(const std::string& real_path, bool is_this_machine, Accelerators& accelerators) {
  if (real_path.empty() || installs::is_stub_path(real_path)) return;
  std::optional<Driver> driver = Driver::of_file(real_path);
  if (!driver && is_this_machine &&
      !base::matches_any(installs::catalogue().layouts.compat_drivers, real_path))
    driver = driver_of_jetson();
  accelerators.drivers.push_back(driver.value_or(Driver()));
  accelerators.drivers.back().file = real_path;
}

std::string driver_file_for(const World& world) {
  const loader::Outcome found = world.search().find("libcuda.so.1", *world.search().executable());
  return found.winner && found.last() != nullptr ? base::real_path(found.last()->path) : "";
}

}  // namespace

std::string Accelerators::text() const {
  Strings parts = socs;
  for (const int gpu : gpus) parts.push_back("sm_" + std::to_string(gpu));
  for (const Driver& driver : drivers) parts.push_back(driver.label());
  return base::join(parts, ", ");
}

void name_accelerators(const Strings& devices, const Strings& drivers) {
  Accelerators named{.is_device_named = !devices.empty(), .is_driver_named = !drivers.empty()};
  for (const std::string& text : devices) {
    if (const std::optional<int> gpu = installs::capability_named(text)) {
      base::add_once(named.gpus, *gpu);
    } else if (const std::string soc = installs::soc_named(text); !soc.empty()) {
      base::add_once(named.socs, soc);
    } else {
      Strings socs;
      for (const auto& [name, facts] : device_tables().ascend.socs) socs.push_back(name);
      throw BadInput("--device takes a compute capability such as sm_90 or 9.0, or one of " +
                     base::join(socs, ", ") + "; `" + text + "` is neither");
    }
  }
  for (const std::string& text : drivers) {
    const std::optional<Driver> driver = Driver::of_version(text);
    if (!driver)
      throw BadInput("--driver takes the version of NVIDIA's driver, such as 580 or 580.65.06; `" + text +
                     "` is none");
    named.drivers.push_back(*driver);
  }
  g_named_accelerators = named;
}

// A user who names a device or a driver means another machine, so this machine's hardware is ignored.
Accelerators accelerators_for(const World& world) {
  const Accelerators& named = g_named_accelerators;
  if (named.is_device_named || named.is_driver_named || base::is_in_root()) return named;
  Accelerators here = devices_of_this_machine();
  add_driver_at(driver_file_for(world), true, here);
  if (here.drivers.empty()) here.gpus.clear();  // nothing can use them
  return here;
}

Accelerators accelerators_of(const trace::Log& log) {
  utsname system{};
  const bool is_this_machine = uname(&system) == 0 && log.process.host == system.nodename;
  const auto libraries = log.libraries();
  const auto driver = std::ranges::find_if(
      libraries, [](const trace::Object* object) { return object->soname == "libcuda.so.1"; });
  Accelerators found = is_this_machine ? devices_of_this_machine() : Accelerators();
  if (driver != libraries.end()) add_driver_at((*driver)->realpath, is_this_machine, found);
  if (found.drivers.empty()) found.gpus.clear();  // it used none
  return found;
}

bool may_have_accelerator(const World& world) {
  return !driver_file_for(world).empty() || base::exists("/dev/kfd") ||
         !base::expand_glob("/dev/davinci[0-9]*").empty();
}

}  // namespace torchguard::tool
