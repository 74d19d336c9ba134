// libraries.toml as values. That file says what each member means.
#pragma once

#include "base/enums.hpp"
#include "base/text.hpp"

namespace torchguard::installs {

enum class Kind { other, system, musl, driver, optional, torch, gnu_openmp, llvm_openmp, torch_backend };
TORCHGUARD_NAMES(Kind, "", "system", "musl", "driver", "optional", "torch", "gnu-openmp", "llvm-openmp",
                 "torch-backend")

struct Family {
  base::Strings libraries;
  Kind kind = Kind::other;
  std::string product;
  base::Strings homes;
  bool one_install = false;
  std::string script;
  std::string remark;
  std::string fix;
  std::string upgrade;
  std::string nix;
  std::string wheel;
  std::string releases;
  bool keeps_suffix = false;
  int64_t first_cuda = 11;
  bool numbered_as_cuda = false;
  std::map<int64_t, std::vector<int64_t>> cuda;

  // The CUDA releases that have a file of this name, oldest first; none if the name does not tell.
  std::vector<int64_t> cuda_releases(const std::string& name) const;
  std::string wheel_for(int64_t cuda_release) const;
  bool is_in_wheel(const std::string& project) const {
    return !wheel.empty() && (project == wheel || project.starts_with(wheel + "-cu1"));
  }
  bool is_of_cuda() const { return wheel.starts_with("nvidia-"); }
};

struct Switch {
  std::string variable;
  base::Environment values;  // by architecture, or under "" for all
  base::Strings codes, paths, symptoms, used_by;
  std::string effect;
};

struct PluginPath {
  base::Strings symbols;
  std::string variable, file;
  base::Strings root_variables, places;
  std::string otherwise;
};

struct LoneLibrary {
  base::Strings stems;
  std::string fix;
};

struct BuildCache {
  std::string name, variable, usual;
  base::Strings entries;
  bool whole_directory = false;
};

struct NativeImporter {
  std::string name;
  base::Strings paths, symptoms, modules;
};

struct SystemPackage {
  std::string debian, rpm;

  std::string commands() const { return "apt install " + debian + ", or dnf install " + rpm; }
};

struct Catalogue {
  struct TorchFacts {
    base::Strings namespaces, c_symbols, singletons, registrars, pybind11_symptoms, cache_variables;
  } torch;
  struct Places {
    base::Strings wheel_sets, in_site, root_variables, in_root, beside_root, in_home_or_local, toolkits,
        stores, path_variables;
  } places;
  struct Layouts {
    base::Strings stubs, compat_drivers, abi_directories, roots, parts, strays, portable_variables;
  } layouts;
  struct Index {
    std::string url;
    base::Strings packages, builds;
  } index;
  struct ScanFacts {
    base::Strings interpreters, torch_imports, loading_calls, variant_words, wheel_loaders,
        opened_if_they_fit, not_for_users, frozen_directories;
    std::string frozen_marker;
  } scan;
  std::vector<Switch> switches;
  std::vector<std::pair<std::string, base::Strings>> platforms;  // a preset, and its paths
  base::Environment cuda_products;                               // by the marker of their platform
  std::map<std::string, base::Environment> companions;
  std::vector<Family> families;
  base::Strings optional_parts;
  base::Strings probed_symbols;
  std::vector<PluginPath> plugin_paths;
  std::vector<LoneLibrary> lone_libraries;
  std::vector<BuildCache> caches;
  std::vector<NativeImporter> native_importers;
  base::Strings numpy_symptoms, sdist_directories, linker_directories;
  base::Environment modules;
  base::Environment unmounted;  // by the preset of its platform
  std::map<std::string, SystemPackage> python_parts, system_packages;
};

const Catalogue& catalogue();

// An empty family for a library that the catalogue does not know.
const Family& family_of(const std::string& path);

// The system's package that has a library of this name, or null.
const SystemPackage* system_package_of(const std::string& name);
// In words, how a library of this name is usually installed.
std::string how_to_get(const std::string& name);
// What the user installs to get this file, such as "CANN"; or "".
std::string product_of(const std::string& path);

// A specifier for the releases of a package that go with this torch; "" if that is not known.
std::string companion_releases(const std::string& package, const std::string& torch_version);

// 12 for "libcudart.so.12.8.90"; 0 for a name without a version.
int64_t major_version(const std::string& name);

// "SITE/nvidia" for a file in SITE/nvidia/cublas/lib; "" for one that is in no set of wheels.
std::string wheel_set_of(const std::string& path);

inline bool is_system_runtime(const std::string& path) { return family_of(path).kind == Kind::system; }
bool is_stub_path(const std::string& path);

}  // namespace torchguard::installs
