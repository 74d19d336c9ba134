#include "diagnose/evidence/likely_directories.hpp"

#include <chrono>
#include <set>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/interpreter.hpp"

namespace torchguard::diagnose {
namespace {

constexpr const char* kToolkitPatterns[] = {"/usr/local/cuda*/lib64",
                                            "/usr/local/cuda*/extras/CUPTI/lib64",
                                            "/usr/local/nvidia/lib*",
                                            "/usr/lib/wsl/lib",
                                            "/usr/lib/*-linux-gnu/tegra",
                                            "/usr/lib/*-linux-gnu/nvidia",
                                            "/usr/lib/*-linux-gnu/openblas*",
                                            "/opt/rocm*/lib",
                                            "/opt/compiler/*/lib",
                                            "/usr/local/kml/lib",
                                            "/usr/local/kml/lib/kblas/*",
                                            "/opt/ComputeLibrary*/build",
                                            "/opt/intel/oneapi/*/latest/lib",
                                            "/opt/OpenBLAS/lib",
                                            "/usr/local/lib",
                                            "/usr/local/lib64",
                                            "/usr/lib64/openmpi/lib",
                                            "/usr/lib/llvm-*/lib",
                                            "/usr/local/gcc*/lib64",
                                            "/opt/*/lib",
                                            "/opt/*/lib64"};

constexpr const char* kAscendPatterns[] = {"/*/latest/lib64",
                                           "/*/latest/fwkacllib/lib64",
                                           "/cann/lib64",
                                           "/driver/lib64",
                                           "/driver/lib64/common",
                                           "/driver/lib64/driver",
                                           "/nnal/atb/latest/atb/cxx_abi_*/lib"};

class Collector {
 public:
  void add(const std::string& root, std::initializer_list<const char*> patterns) {
    for (const char* pattern : patterns) {
      if (!root.starts_with('/') || found.size() >= kMost || std::chrono::steady_clock::now() > deadline_)
        return;
      for (const std::string& match : base::expand_glob(base::escape_glob(root) + pattern)) {
        const std::string directory =
            base::same_file(match, base::normal_path(match)) ? base::normal_path(match) : match;
        if (base::is_directory(directory) && !is_stub_path(directory + "/lib") &&
            seen_.insert(base::file_id(directory)).second) {
          found.push_back(directory);
        }
      }
    }
  }

  base::Strings found;

 private:
  static constexpr size_t kMost = 2000;
  std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + std::chrono::seconds(3);
  std::set<base::FileId> seen_;
};

}  // namespace

base::Strings site_directories(const trace::Log& log) {
  base::Environment environment = log.process.environment;
  if (!log.process.home.empty()) environment["HOME"] = log.process.home;
  if (log.process.interpreter.empty()) return {};
  return installs::inspect_interpreter(log.process.interpreter, environment, "python" + log.process.python)
      .site_directories;
}

base::Strings likely_directories(const trace::Log& log) {
  const auto variable = [&](const char* name) { return base::value_of(log.process.environment, name); };
  base::Strings sites = site_directories(log);
  base::Strings in_use;
  for (const trace::Load& load : log.loads) {
    for (const trace::Planned& entry : load.open.predicted) {
      if (entry.path.starts_with('/')) base::add_once(in_use, base::directory_name(entry.path));
    }
  }
  for (const std::string& directory : in_use) base::add_once(sites, base::site_directory(directory + "/x"));
  for (const std::string& site : base::Strings(sites)) {  // some distributions split wheels between the two
    base::add_once(sites, base::replace_all(site, "/lib64/", "/lib/"));
    base::add_once(sites, base::replace_all(site, "/lib/", "/lib64/"));
  }

  Collector places;
  places.add(log.torch.directory, {"/lib"});
  for (const std::string& site : sites)
    places.add(site, {"/nvidia/*/lib", "/*.libs", "/*/lib", "/*/lib64", "/*/libs"});
  for (const std::string& root :
       {log.process.prefix, variable("CONDA_PREFIX"), variable("VIRTUAL_ENV"), variable("CUDA_HOME"),
        variable("CUDA_PATH"), variable("ROCM_PATH"), variable("ASCEND_HOME_PATH"),
        variable("ASCEND_TOOLKIT_HOME"), variable("ATB_HOME_PATH")}) {
    places.add(root, {"/lib", "/lib64", "/targets/*/lib", "/extras/CUPTI/lib64", "/fwkacllib/lib64"});
  }
  for (const std::string& directory : in_use) places.add(directory, {"", "/lib", "/../lib", "/../lib64"});
  for (const std::string& directory : base::split(variable("PATH"), ":"))
    places.add(directory, {"/../lib", "/../lib64", "/../lib/*-linux-gnu"});
  for (const std::string& directory : base::split(variable("LD_LIBRARY_PATH"), ":")) {
    places.add(directory, {"/lib", "/lib64", "/../lib", "/../lib64"});
  }
  for (const std::string& directory : configured_directories()) places.add(directory, {""});
  for (const std::string& root : {log.process.home + "/Ascend", std::string("/usr/local/Ascend")}) {
    for (const char* pattern : kAscendPatterns) places.add(root, {pattern});
  }
  places.add(log.process.home, {"/.local/lib", "/BiShengCompiler*/lib", "/ComputeLibrary*/build"});
  for (const char* pattern : kToolkitPatterns) places.add("/", {pattern});
  return std::move(places.found);
}

base::Strings configured_directories(const std::string& file, int depth) {
  base::Strings directories;
  for (const std::string& raw : base::split(base::read_file(file, 1 << 16).value_or(""), "\n")) {
    const std::string line = base::trim(raw.substr(0, raw.find('#')));
    if (line.starts_with('/')) directories.push_back(line);
    if (!line.starts_with("include ") || depth >= 4) continue;
    for (const std::string& included :
         base::expand_glob(base::join_path(base::directory_name(file), base::trim(line.substr(8))))) {
      for (const std::string& directory : configured_directories(included, depth + 1))
        directories.push_back(directory);
    }
  }
  return directories;
}

bool is_stub_path(const std::string& path) {
  const std::string directory = base::directory_name(base::normal_path(path)) + "/";
  return base::base_name(path).starts_with("lib") &&
         (directory.ends_with("/stubs/") || base::contains(directory, "/lib64/stub/") ||
          base::contains(directory, "/devlib/"));
}

}  // namespace torchguard::diagnose
