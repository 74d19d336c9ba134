// The device code in a library, and whether it runs on a GPU.
//
// NVIDIA's is in the section .nv_fatbin: a run of units, one for each compiled source file. A unit has an
// entry for each target, which is machine code or PTX. Their headers are never compressed, so nothing is
// unpacked here. The format is not documented, so a file with anything unexpected counts as unknown, and
// never as one without device code.
#pragma once

#include <functional>

#include "installs/devices.hpp"

namespace torchguard::installs {

struct GpuEntry {
  bool is_ptx = false;
  int target = 0;   // 86 for 8.6
  char suffix = 0;  // 'a' for that GPU alone, 'f' for its family, or 0
  TwoPartVersion ptx{};
  bool is_zstd = false;

  // "sm_90a" or "compute_80".
  std::string name() const;
};
using GpuUnit = std::vector<GpuEntry>;

struct DeviceCode {
  bool is_known = true;
  std::vector<GpuUnit> units;
  size_t placeholders = 0;  // how many units have no kernel (linking adds one); not among `units`
  base::Strings socs;       // the Ascend chips that it has kernels for

  // The names of all entries, each once and in order.
  base::Strings targets() const;
};

// Gives up to `size` bytes of the file.
using ReadBytes = std::function<std::string(uint64_t offset, size_t size)>;
DeviceCode read_device_code(const ReadBytes& read);
DeviceCode device_code_of(const std::string& path);

// From worst to best.
enum class GpuFit {
  none,
  needs_newer_driver,  // to compile its PTX, or to unpack it
  unsure,              // it is for a desktop GPU of this Tegra's generation
  runs,
};
GpuFit fit_of(const GpuEntry& entry, int gpu, const Driver& driver);
GpuFit fit_of(const GpuUnit& unit, int gpu, const Driver& driver);

}  // namespace torchguard::installs
