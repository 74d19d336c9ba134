#include "diagnose/fixes/remedies.hpp"

#include "base/paths.hpp"

namespace torchguard::diagnose {
namespace {

struct Wheel {
  const char* stem;
  const char* package;
  int first_major;  // the SONAME version under CUDA 12; 0 if it does not follow CUDA's
};

constexpr Wheel kWheels[] = {
    {"libcublas", "cublas", 12},      {"libcublasLt", "cublas", 12},  {"libcudart", "cuda-runtime", 12},
    {"libcupti", "cuda-cupti", 12},   {"libnvrtc", "cuda-nvrtc", 12}, {"libnvJitLink", "nvjitlink", 12},
    {"libcufft", "cufft", 11},        {"libcusparse", "cusparse", 0}, {"libcusolver", "cusolver", 0},
    {"libcurand", "curand", 0},       {"libcufile", "cufile", 0},     {"libnvToolsExt", "nvtx", 0},
    {"libcudnn", "cudnn", 0},         {"libnccl", "nccl", 0},         {"libcusparseLt", "cusparselt", 0},
    {"libnvshmem_host", "nvshmem", 0}};

bool starts_with_any(const std::string& name, std::initializer_list<std::string_view> starts) {
  return std::any_of(starts.begin(), starts.end(),
                     [&](std::string_view start) { return name.starts_with(start); });
}

// The CUDA major version in torch's version.py, or 0.
int64_t cuda_of_torch(const trace::Log& log) {
  for (const std::string& line :
       base::split(base::read_file(log.torch.directory + "/version.py", 1 << 16).value_or(""), "\n")) {
    const base::Strings parts = base::split(line, "'\"");
    if (line.starts_with("cuda") && parts.size() >= 3 && !parts[1].empty())
      return base::parse_integer(base::split(parts[1], ".")[0]).value_or(0);
  }
  return 0;
}

Remedy wheel_remedy(const trace::Log& log, const std::string& name, const Wheel& wheel) {
  const base::Strings version = base::split(name.substr(std::min(name.find(".so.") + 4, name.size())), ".");
  const int64_t major = version.empty() ? 0 : base::parse_integer(version[0]).value_or(0);
  const int64_t of_torch = cuda_of_torch(log);
  const int64_t cuda = wheel.first_major != 0 && major != 0 ? major - wheel.first_major + 12 : of_torch;
  const std::string package = std::string("nvidia-") + wheel.package;
  if (of_torch != 0 && cuda != of_torch) {
    return {"It is part of CUDA " + std::to_string(cuda) + ", and this torch was built for CUDA " +
                std::to_string(of_torch) + ".",
            "install a build of the package that needs it for CUDA " + std::to_string(of_torch)};
  }
  if (cuda < 11)
    return {"", "install the " + package + " wheel for your CUDA version, such as " + package + "-cu12"};
  // From CUDA 13 on, the toolkit's own wheels have no suffix.
  const bool suffixed =
      cuda < 13 || base::includes(base::Strings{"cudnn", "nccl", "cusparselt", "nvshmem"}, wheel.package);
  std::string requirement = package + (suffixed ? "-cu" + std::to_string(cuda) : "");
  if (wheel.package == std::string("cudnn") && major != 0) requirement += "==" + std::to_string(major) + ".*";
  return {"pip's CUDA libraries come in wheels of their own, which --no-deps or a lock file can leave out.",
          "pip install " + base::shell_quote(requirement)};
}

std::string environment_script(const std::string& copy) {
  for (const std::string& directory : base::ancestors(copy)) {
    if (base::exists(directory + "/set_env.sh")) return directory + "/set_env.sh";
  }
  return "";
}

}  // namespace

std::optional<Remedy> other_torch_remedy(const trace::Log& log, const std::string& name) {
  const std::string kind = starts_with_any(name, {"libc10_cuda", "libtorch_cuda"}) ? "CUDA"
                           : starts_with_any(name, {"libc10_hip", "libtorch_hip"}) ? "ROCm"
                                                                                   : "";
  const auto is_it = [&](const std::string& file) {
    return base::library_stem(file) == base::library_stem(name);
  };
  if (kind.empty() || log.torch.files.empty() ||
      std::any_of(log.torch.files.begin(), log.torch.files.end(), is_it))
    return std::nullopt;
  return Remedy{"It needs a " + kind + " build of torch with " + name + ", which " + log.torch.directory +
                    " does not have.",
                "install builds of torch and of this package for the same torch version and the same " +
                    kind + " version, or both for the CPU"};
}

Remedy usual_remedy(Evidence& evidence, const std::string& name, const std::string& copy) {
  const bool is_atb = starts_with_any(name, {"libatb", "libasdops", "liblcal", "libmki"});
  const bool is_cann = starts_with_any(name, {"libhccl", "libascendcl", "libacl_", "libge_", "libgraph.so",
                                              "libopapi", "libnnopbase", "libfmk_", "libascend_protobuf"});
  if (const std::string script = is_atb || is_cann ? environment_script(copy) : ""; !script.empty()) {
    return {std::string(is_atb ? "NNAL" : "CANN") +
                " is installed, but its environment is not set in this shell.",
            "source " + base::shell_quote(script)};
  }
  if (!copy.empty()) return {};
  if (is_atb)
    return {"It is part of NNAL, which is installed apart from the CANN toolkit.",
            "install NNAL, then: source /usr/local/Ascend/nnal/atb/set_env.sh"};
  if (is_cann)
    return {"It is part of the CANN toolkit.",
            "install CANN if need be, then: source /usr/local/Ascend/ascend-toolkit/set_env.sh"};
  if (starts_with_any(name, {"libascend_hal", "libdrvdsmi", "libdcmi"})) {
    return {"It is part of the Ascend driver, which a container does not have by itself.",
            "install the driver, or mount /usr/local/Ascend/driver into the container"};
  }
  if (starts_with_any(name, {"libcuda.so", "libnvidia-"})) {
    return {
        "It is part of the NVIDIA driver. No wheel has it, and there is no driver in `docker build` or in a "
        "container without GPUs.",
        "run on a machine with the driver; for a container, add --gpus all"};
  }
  const std::string stem = base::library_stem(name);
  for (const Wheel& wheel : kWheels) {
    if (stem == wheel.stem || (stem.starts_with("libcudnn_") && wheel.package == std::string("cudnn")))
      return wheel_remedy(evidence.log, name, wheel);
  }
  if (starts_with_any(name, {"libc10", "libtorch.so", "libtorch_cpu", "libtorch_python"}))
    return {"", "install torch in this environment, and import it first"};
  if (starts_with_any(name, {"libblas", "libopenblas", "liblapack"})) {
    return {"",
            "install OpenBLAS: conda install openblas, apt install libopenblas-dev or yum install "
            "openblas-devel"};
  }
  if (stem == "libomp")
    return {"It comes with the compiler (LLVM or BiSheng), in the lib directory beside its bin.",
            "add that directory to LD_LIBRARY_PATH"};
  if (stem == "libgomp")
    return {
        "",
        "install GCC's OpenMP runtime: conda install libgomp, apt install libgomp1 or yum install libgomp"};
  if (stem.starts_with("libmkl"))
    return {"", "install the MKL release that has this file: pip install mkl, or conda install mkl"};
  if (stem.starts_with("libmpi")) return {"", "install or `module load` the MPI that it was built with"};
  if (stem == "libGL")
    return {"", "apt install libgl1, or use a headless build such as opencv-python-headless"};
  return {};
}

}  // namespace torchguard::diagnose
