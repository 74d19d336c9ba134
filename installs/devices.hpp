// devices.toml as values, and what follows from it. That file says what each member means.
#pragma once

#include "base/text.hpp"

namespace torchguard::installs {

// Versions of CUDA and of PTX are pairs, such as {12, 8}.
using TwoPartVersion = std::pair<int, int>;
TwoPartVersion two_part_version(const std::string& text);
std::string version_text(const TwoPartVersion& version);

struct DeviceTables {
  struct Branch {
    int64_t number = 0;
    TwoPartVersion cuda;
    TwoPartVersion ptx;
  };
  struct TorchBuilds {
    std::string releases;
    int64_t cuda = 0;
    int64_t least_gpu = 0;
    int64_t greatest_gpu = 0;
  };
  struct Soc {
    int64_t pci = 0;
    std::string package;
  };
  using Rows = std::vector<std::vector<int64_t>>;

  std::vector<Branch> branches;
  TwoPartVersion zstd_cuda;
  std::vector<int64_t> tegra;
  Rows same;
  base::Strings unjudged;
  base::Environment least_driver;
  struct Symptoms {
    base::Strings old_driver, older_than_module, newer_than_module, no_code, new_code, no_kernels;
  } symptoms;
  std::vector<TorchBuilds> torch;
  int64_t nvidia_vendor = 0;
  Rows nvidia_pci;
  std::map<std::string, int64_t> jetson_gpus;
  base::Environment jetson_cuda;
  struct Ascend {
    int64_t vendor = 0;
    std::vector<base::Strings> roots;
    base::Strings places, users;
    std::string kernels;
    std::map<std::string, Soc> socs;
  } ascend;
};

const DeviceTables& device_tables();

// NVIDIA's driver, as far as it is known.
struct Driver {
  // From a version such as "580.65.06" or "580"; nothing for any other text.
  static std::optional<Driver> of_version(const std::string& version);
  // From the real file behind libcuda.so.1. On WSL and Jetson its name does not tell.
  static std::optional<Driver> of_file(const std::string& path);

  std::string version{};                 // "" if only its CUDA is known
  std::optional<TwoPartVersion> cuda{};  // the latest that it can have; nothing if it is beyond the table
  std::string file{};

  std::string label() const;
  bool is_too_old_for(int64_t cuda_major) const;
  bool is_too_old_for_ptx(const TwoPartVersion& ptx) const;
  bool lacks_zstd() const { return cuda && *cuda < device_tables().zstd_cuda; }
};

// Negative, zero or positive. Only the parts that both versions have are compared.
int compare_driver_versions(const std::string& a, const std::string& b);
// The first branch that compiles this PTX, or "".
std::string least_driver_for_ptx(const TwoPartVersion& ptx);

// 90 for "sm_90", "sm_90a" or "9.0"; nothing for any other text.
std::optional<int> capability_named(const std::string& text);
// "9.0".
std::string capability_text(int capability);
// "ascend910b" for "Ascend910B3"; "" if it is no known SoC.
std::string soc_named(const std::string& text);

}  // namespace torchguard::installs
