// The other presets, and the example policies, on installs laid out like the real ones.
#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

// torch -> libcusparse -> libnvJitLink, as in the CUDA 12 wheels.
struct CudaWheels : Sandbox {
  string package = torch();
  string jitlink = library(site + "/nvidia/nvjitlink/lib/libnvJitLink.so.12", defines_f(3));
  string sparse = library(site + "/nvidia/cusparse/lib/libcusparse.so.12", kUsesF,
                          {jitlink, runpath("$ORIGIN/../../nvjitlink/lib")});
  Strings program = calls(
      library(package + "/lib/libtorch_cuda.so", "", {sparse, rpath("$ORIGIN/../../nvidia/cusparse/lib")}));

  string toolkit(const string& name, const string& source) {
    env["LD_LIBRARY_PATH"] = path("cuda-12.0/lib64");
    return library("cuda-12.0/lib64/" + name, source);
  }
};

base::Environment example(const string& name) {
  return {{"TORCHGUARD_POLICY", source_file("examples/policies/" + name + ".toml")}};
}

}  // namespace

TEST(CudaWheels, AnOldNvJitLinkIsPassedOverAndAWorkingOneIsNot) {
  CudaWheels box;
  const string old = box.toolkit("libnvJitLink.so.12", "int older;");
  EXPECT_THAT(box.run(box.program), FailsWith("undefined symbol: f"));
  const test::Run run = box.run_guarded(box.program);
  EXPECT_THAT(run, Prints("3"));
  box.finding(run, "redirected", old);
  // Loaded by itself first, the old copy would work, and break the library that comes later.
  Strings early = box.host({"open", box.package + "/_C.so", "open", "libnvJitLink.so.12"});
  early.insert(early.end(), box.program.begin() + 1, box.program.end());
  EXPECT_THAT(box.run_guarded(early), Prints("3"));
  box.toolkit("libnvJitLink.so.12", defines_f(4));
  EXPECT_THAT(box.unchanged(box.program), Prints("4"));
}

TEST(CudaWheels, APartOfCudnnOpenedLateComesFromTheSameInstall) {
  CudaWheels box;
  box.library(box.site + "/nvidia/cudnn/lib/libcudnn_graph.so.9", defines_f(9));
  const string cudnn = box.library(box.site + "/nvidia/cudnn/lib/libcudnn.so.9", R"(int run(void) {
      void* part = dlopen("libcudnn_graph.so.9.19", RTLD_NOW); if (!part) part = dlopen("libcudnn_graph.so.9", RTLD_NOW);
      return ((int (*)(void))dlsym(part, "f"))(); })",
                                   {runpath("$ORIGIN")});
  const Strings program = box.host({"open", box.package + "/_C.so", "open", cudnn, "call", "run"});
  EXPECT_THAT(box.unchanged(program), Prints("9"));
  const string other = box.toolkit("libcudnn_graph.so.9", defines_f(8));
  EXPECT_THAT(box.run(program), Prints("8"));
  EXPECT_THAT(box.run_guarded(program), Prints("9"));
  box.finding(
      box.run_guarded(program, {{"TORCHGUARD_POLICY", box.file("none.toml", "version = 1\npresets = []")}}),
      "mixed-install", other);
  box.link("cuda-12.0/lib64/libcudnn_graph.so.9.19", other);
  EXPECT_THAT(box.run_guarded(program), Prints("9"));
}

TEST(CudaWheels, NoPresetMovesADriverAndNoNewPolicyPinsOne) {
  CudaWheels box;
  box.policy(R"(presets = ["torch", "cuda-wheels", "ascend", "kunpeng", "jetson"])");
  box.library(box.site + "/nvidia/cuda_runtime/lib/libcuda.so.1", defines_f(1));
  box.toolkit("libcuda.so.1", defines_f(2));
  box.toolkit("libother.so.1", "");
  const test::Run run = box.unchanged(box.host(
      {"open", box.package + "/_C.so", "open", "libother.so.1", "open", "libcuda.so.1", "call", "f"}));
  EXPECT_THAT(run, Prints("2"));
  // Both came through LD_LIBRARY_PATH, so only the list of drivers keeps one out of a new policy.
  EXPECT_THAT(box.tool({"policy", "init", run.logs}), AllOf(Shows("libother.so"), Not(Shows("libcuda.so"))));
}

TEST(Examples, PipCudaRefusesEvenAWorkingToolkit) {
  CudaWheels box;
  box.toolkit("libnvJitLink.so.12", defines_f(4));
  EXPECT_THAT(box.run(box.program), Prints("4"));
  EXPECT_THAT(box.run_guarded(box.program, example("pip-cuda")), Prints("3"));
}

TEST(Examples, AtlasKeepsTorchOutOfAicpuAndCannOutOfDevlib) {
  Sandbox box;
  box.torch();
  box.env["ASCEND_HOME_PATH"] = box.path("Ascend/latest");
  const string real = box.library("Ascend/latest/lib64/libascendcl.so", defines_f(1));
  const string stub = box.library("Ascend/latest/aarch64-linux/devlib/libascendcl.so", defines_f(-1));
  const string stale = box.stale_c10();
  const string kernels = box.library(dir(stale) + "/libcpu_kernels.so", "");
  const string adapter = box.library(box.site + "/torch_npu/lib/libtorch_npu.so", kUsesF,
                                     {real, kernels, box.site + "/torch/lib/libtorch_cpu.so"});
  box.env["LD_LIBRARY_PATH"] += ":" + dir(stub) + ":" + dir(real) + ":" + box.site + "/torch/lib";
  EXPECT_THAT(box.run(box.calls(adapter)), FailsWith("undefined symbol"));
  EXPECT_THAT(box.run_guarded(box.calls(adapter), example("atlas")), Prints("1"));
}

TEST(Examples, KunpengSuppliesOpenMpPreloadsJemallocAndRequiresKml) {
  Sandbox box;
  const string omp = box.library("BiSheng/lib/libomp.so", defines_f(4));
  const string user =
      box.library(box.torch() + "/lib/libtorch_extra.so", kUsesF, {omp, system_library("libjemalloc.so.2")});
  box.env["BISHENG_HOME"] = box.path("BiSheng");
  const Strings program = box.calls(user);
  EXPECT_THAT(box.run(program), Not(Succeeds()));
  const Strings guarded = {"run", "--", program[0], "open", user, "call", "run"};
  EXPECT_THAT(box.tool(guarded, example("kunpeng")), AllOf(Prints("4"), Not(Says("required"))));
  box.env["TORCHGUARD_PROFILE"] = "production";
  EXPECT_THAT(box.tool(guarded, example("kunpeng")), Says("libkblas.so* is required"));
}

TEST(Examples, JetsonSuppliesCudaAndSkipsItsStubs) {
  Sandbox box;
  const string targets =
      "cuda/targets/" + base::split(base::base_name(dir(system_library("x"))), "-")[0] + "-linux/lib";
  const string real = box.library(targets + "/libcurand.so.77", defines_f(1));
  const string stub = box.library(targets + "/stubs/libcurand.so.77", defines_f(-1));
  const Strings program = box.calls(box.library("libuser.so", kUsesF, {real}));
  box.env["CUDA_HOME"] = box.path("cuda");
  EXPECT_THAT(box.run(program), FailsWith("cannot open"));
  EXPECT_THAT(box.run_guarded(program, example("jetson")), Prints("1"));
  box.env["LD_LIBRARY_PATH"] = dir(stub);
  EXPECT_THAT(box.run(program), Prints("-1"));
  EXPECT_THAT(box.run_guarded(program, example("jetson")), Prints("1"));
}

TEST(Examples, AscendCoversACannUnderTheHomeDirectory) {
  Sandbox box;
  const string cann = "home/Ascend/ascend-toolkit/8.0/";
  const string real = box.library(cann + "runtime/lib64/libascendcl.so", defines_f(1));
  const string stub = box.library(cann + "runtime/lib64/stub/libascendcl.so", defines_f(-1));
  box.policy(R"(presets = "ascend")");
  const Strings program = box.host({"open", "libascendcl.so", "call", "f"});
  for (const string& first : {stub, box.link(cann + "aarch64-linux/devlib/libascendcl.so",
                                             box.library("elsewhere/libascendcl.so", defines_f(-1)))}) {
    box.env["LD_LIBRARY_PATH"] = dir(first) + ":" + dir(real);
    EXPECT_THAT(box.run(program), Prints("-1"));
    EXPECT_THAT(box.run_guarded(program), Prints("1"));
  }
}

}  // namespace torchguard::test
