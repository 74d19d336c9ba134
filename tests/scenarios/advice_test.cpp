// A fault gets its package, and a command for the environment's own installer that keeps the user's torch.
// tests/slow/test_real_wheels.py runs such commands.
#include <sys/stat.h>

#include <filesystem>

#include "tests/support/fake_venv.hpp"

namespace torchguard::test {
namespace {

constexpr const char* kAfresh = "--force-reinstall --no-deps --no-cache-dir";

class Advice : public testing::Test {
 protected:
  json for_an_empty_libc10() {
    const string c10 = box.file(box.site + "/torch/lib/libc10.so", "");
    return box.explained({box.python, "-c", "import torch"}, "file too short", "bad-file", c10);
  }

  // A package's library that needs torch and `needed`, which is nowhere.
  string extension_needing(const string& needed) {
    return box.library(box.site + "/vision/_C.so", "",
                       {box.site + "/torch/lib/libc10.so", box.library("far/away/" + needed, "")});
  }

  void put_uv_on_path() { box.env["PATH"] += ":" + dir(box.link("tools/uv", "/bin/true")); }

  FakeVenv box;
};

}  // namespace

TEST_F(Advice, AWheelIsReinstalledFromWhereItCame) {
  const string info = box.torch_wheel("2.8.0", "");
  const json finding = for_an_empty_libc10();
  EXPECT_EQ(finding["fixes"][0]["command"][0], box.python);
  EXPECT_EQ(first_command(finding), string("-m pip install ") + kAfresh + " torch==2.8.0");
  EXPECT_EQ(finding["packages"][0]["version"], "2.8.0");

  box.file(info + "/INSTALLER", "uv");
  EXPECT_THAT(first_command(for_an_empty_libc10()), testing::StartsWith("-m pip"));  // uv is gone
  put_uv_on_path();
  EXPECT_THAT(first_command(for_an_empty_libc10()),
              testing::StartsWith("pip install --python " + box.python));

  box.file(info + "/direct_url.json", json{{"url", "file://" + box.root + "/torch-2.8.0%2Bnv.whl"}}.dump());
  EXPECT_THAT(for_an_empty_libc10()["fixes"][0]["text"], HasSubstr("PyPI does not have this build"));
  const string wheel = box.file("torch-2.8.0+nv.whl", "");
  EXPECT_THAT(first_command(for_an_empty_libc10()), testing::EndsWith(wheel));
}

TEST_F(Advice, ALocalVersionComesFromItsOwnIndexOrFromNone) {
  std::filesystem::remove_all(box.torch_wheel("2.5.0a0+872d972e41.nv24.08", "12.6"));
  box.torch_wheel("2.8.0+cu128", "12.8");
  EXPECT_THAT(first_command(for_an_empty_libc10()),
              testing::EndsWith("--index-url https://download.pytorch.org/whl/cu128 torch==2.8.0+cu128"));
  std::filesystem::rename(box.site + "/torch-2.8.0+cu128.dist-info",
                          box.site + "/torch-2.5.0a0+nv24.08.dist-info");
  EXPECT_EQ(first_command(for_an_empty_libc10()), "");
}

TEST_F(Advice, CondaAndRpmReinstallTheirOwn) {
  const string info = box.torch_wheel("2.8.0", "");
  box.file(info + "/INSTALLER", "rpm");
  EXPECT_THAT(first_command(for_an_empty_libc10()), testing::EndsWith("reinstall -y python3dist(torch)"));
  box.file(info + "/INSTALLER", "conda");
  box.file("env/conda-meta/pytorch-2.8.0-cpu_0.json",
           json{{"files", {box.site.substr(box.path("env/").size()) + "/torch/lib/libc10.so"}}}.dump());
  EXPECT_EQ(first_command(for_an_empty_libc10()),
            "install --yes --prefix " + box.path("env") + " --force-reinstall pytorch=2.8.0=cpu_0");
}

TEST_F(Advice, APackageForAnotherCudaIsTheCulpritAndTorchStays) {
  box.torch_wheel("2.12.0", "13.0");
  const string extension = extension_needing("libcudart.so.11");
  box.installed("vision", "0.23.0", {extension}, {"torch==2.8.0"});
  const json finding = box.explained(box.loads(extension), "libcudart.so.11", "version-mismatch", extension);
  EXPECT_EQ(finding["summary"], "vision 0.23.0 was built for CUDA 11, but torch 2.12.0 is for CUDA 13");
  EXPECT_THAT(first_command(finding), testing::EndsWith("--upgrade vision torch==2.12.0"));
  box.file(box.site + "/vision-0.23.0.dist-info/INSTALLER", "uv");
  put_uv_on_path();
  EXPECT_THAT(
      first_command(box.finding(box.run_guarded(box.loads(extension)), "version-mismatch", extension)),
      testing::EndsWith("--upgrade-package vision vision torch==2.12.0"));
}

TEST_F(Advice, WhatWasCompiledHereIsCompiledAgainAgainstTheInstalledTorch) {
  box.torch_wheel("2.5.0a0+nv24.08", "12.6");
  const string extension = extension_needing("libcudart.so.11");
  box.file(box.installed("flash-attn", "2.7.4", {extension}, {"torch"}) + "/WHEEL",
           "Tag: cp311-cp311-linux_aarch64\n");
  EXPECT_EQ(
      first_command(box.explained(box.loads(extension), "libcudart.so.11", "version-mismatch", extension)),
      string("-m pip install ") + kAfresh + " --no-build-isolation --no-binary flash-attn flash-attn==2.7.4");
}

TEST_F(Advice, NoWheelReplacesOneThatTorchNeeds) {
  box.torch_wheel("2.8.0", "12.8");
  box.installed("nvidia-cudnn-cu12", "9.10.2",
                {box.library(box.site + "/nvidia/cudnn/lib/libcudnn.so.9", "")});
  const string extension = extension_needing("libcudnn.so.8");
  const json finding = box.explained(box.loads(extension), "libcudnn.so.8", "version-mismatch", extension);
  EXPECT_THAT(finding["fixes"].dump(), Not(HasSubstr("nvidia-")));
}

TEST_F(Advice, AVendorsTorchGetsNothingFromPyPI) {
  box.torch_wheel("2.5.0a0+nv24.08", "12.6");
  const string extension = extension_needing("libc10_xpu.so");
  box.installed("vision", "0.23.0", {extension}, {"torch==2.8.0"});
  const json finding = box.explained(box.loads(extension), "libc10_xpu.so", "version-mismatch", extension);
  EXPECT_THAT(finding["summary"], HasSubstr("a torch with XPU"));
  EXPECT_EQ(first_command(finding), "");
}

TEST_F(Advice, AnAbsentWheelIsInstalledAlsoWhenASystemCopyLoadsInItsPlace) {
  box.torch_wheel("2.8.0", "12.8", {"nvidia-nccl-cu12==77.1; platform_system == 'Linux'"});
  const string system = box.library("far/away/libnccl.so.77", "");
  const Strings program = box.loads(box.library(box.site + "/torch/lib/libtorch_cuda.so", "", {system}));
  const string command = "-m pip install --no-deps nvidia-nccl-cu12==77.1";
  EXPECT_EQ(first_command(box.explained(program, "libnccl.so.77", "missing-library", "libnccl.so.77")),
            command);
  box.env["LD_LIBRARY_PATH"] = dir(system);
  EXPECT_EQ(first_command(box.finding(box.unchanged(program), "wrong-library", system)), command);
}

TEST_F(Advice, ASystemCopyThatFailsInPlaceOfALostFileIsNoFaultOfTorch) {
  box.torch_wheel("2.8.0", "12.8", {"nvidia-nccl-cu12==77.1"});
  const string own =
      box.library(box.site + "/nvidia/nccl/lib/libnccl.so.77", "int ncclResume(void) { return 1; }");
  box.installed("nvidia-nccl-cu12", "77.1", {own});
  const Strings program = box.loads(
      box.library(box.site + "/torch/lib/libtorch_cuda.so",
                  "int ncclResume(void); int run(void) { return ncclResume(); }", {own, rpath(dir(own))}));
  std::filesystem::remove(own);
  const string system = box.library("far/away/libnccl.so.77", "int ncclStart(void) { return 1; }");
  box.env["LD_LIBRARY_PATH"] = dir(system);
  EXPECT_EQ(first_command(box.explained(program, "undefined symbol", "wrong-library", system)),
            string("-m pip install ") + kAfresh + " nvidia-nccl-cu12==77.1");
}

TEST_F(Advice, AFileThatChangedOrWasLostComesBackWithItsWheel) {
  const string part = box.library(box.site + "/pkg.libs/libpart.so.1", "int part_open(void) { return 1; }");
  const Strings program = box.loads(box.library(box.site + "/pkg/ext.so",
                                                "int part_open(void); int run(void) { return part_open(); }",
                                                {part, rpath(dir(part))}));
  box.installed("part", "1.0", {part});
  const string command = string("-m pip install ") + kAfresh + " part==1.0";
  box.library(part, "int part_shut(void) { return 1; }");  // of the same size
  EXPECT_EQ(first_command(box.explained(program, "undefined symbol", "overwritten-file", part)), command);
  std::filesystem::remove(part);
  EXPECT_EQ(first_command(box.explained(program, "libpart.so.1", "missing-library", "libpart.so.1")),
            command);
}

TEST_F(Advice, ALostLinkIsMadeAgain) {
  const string file = box.library("lib/libpart.so.1.2.3", "", {"-Wl,-soname,libpart.so.1"});
  const Strings program = box.loads(box.library("lib/ext.so", "", {file, runpath("$ORIGIN")}));
  const json finding = box.explained(program, "libpart.so.1: cannot", "missing-library", "libpart.so.1");
  EXPECT_THAT(box.run(finding["fixes"][0]["command"].get<Strings>()), Succeeds());
  EXPECT_THAT(box.run(program), Succeeds());
}

TEST_F(Advice, AMuslBuildIsTheCulprit) {
  const string musl = box.library("alpine/x/libc.musl-any.so.1", "", {"-nostdlib"});
  const string library = box.library(box.site + "/llama/libllama.so", "", {"-nostdlib", musl});
  box.installed("llama", "0.3", {library});
  EXPECT_THAT(first_command(box.explained(box.loads(library), "libc.musl", "version-mismatch", library)),
              testing::EndsWith("llama==0.3"));
}

TEST_F(Advice, SoIsOneThatMeetsGlibcsLinkerScript) {
  const string musl = box.library("cross/x/libc.so", "", {"-nostdlib"});
  const string library = box.library(box.site + "/rust/librust.so", "", {"-nostdlib", musl});
  EXPECT_THAT(box.explained(box.loads(library), "invalid ELF header", "version-mismatch", library)["summary"],
              HasSubstr("musl"));
}

TEST_F(Advice, AProviderThatIsTooOldIsTheCulpritThoughItsSymbolsAreWeak) {
  box.torch_wheel("2.12.0", "13.0", {"nvidia-nccl-cu13==2.29.7"});
  const string nccl =
      box.library(box.site + "/nvidia/nccl/lib/libnccl.so.2", "__attribute__((weak)) void ncclSend(void) {}");
  box.installed("nvidia-nccl-cu13", "2.27.7", {nccl});
  const string cuda =
      box.library(box.site + "/torch/lib/libtorch_cuda.so",
                  "void ncclResume(void); void f(void) { ncclResume(); }", {nccl, rpath(dir(nccl))});
  EXPECT_THAT(first_command(box.explained(box.loads(cuda), "undefined symbol", "version-mismatch", nccl)),
              testing::EndsWith("nvidia-nccl-cu13==2.29.7"));
}

TEST_F(Advice, NumpyGoesBackOnlyIfNothingNeedsTheNewOne) {
  box.installed("numpy", "2.1.0");
  const string module = box.library(box.site + "/frames/_C.so",
                                    "void* PyCapsule_GetPointer(); void* f(void) { return "
                                    "PyCapsule_GetPointer(\"numpy.core._multiarray_umath\"); }");
  box.installed("frames", "1.5", {module});
  const auto command = [&] {
    return first_command(box.finding(box.run_guarded(box.loads(module)), "version-mismatch", module));
  };
  EXPECT_EQ(command(), "-m pip install --no-deps numpy<2");
  box.installed("scipy", "1.18", {}, {"numpy>=2.0"});
  EXPECT_EQ(command(), "-m pip install --upgrade frames");
}

TEST_F(Advice, AVariableSwapsNothingElseAndACppProgramHearsNothingOfPython) {
  const string core = box.library("own/libcore.so.1", defines_f(0));
  box.library("tools/lib/libcore.so.1", "int f(void) { abort(); }");
  const string plugin = box.library("own/plugin.so", "", {box.library("tools/lib/libthreadx.so.3", "")});
  const string host = box.program(
      "host", "int f(void); int main(void) { return f() + !dlopen(\"" + plugin + "\", RTLD_NOW); }",
      {core, runpath(dir(core))});
  box.env["PATH"] = dir(box.file("tools/bin/cc", "")) + ":/usr/bin";
  EXPECT_THAT(box.run({host}), Not(Succeeds()));
  const test::Run run = box.run_guarded({host});
  box.expect_fix(run, box.finding(run, "missing-library", "libthreadx.so.3"));
  EXPECT_THAT(run.err, Not(testing::ContainsRegex("LD_LIBRARY_PATH=|pip|import|[Pp]ython")));
}

TEST_F(Advice, APreloadNamesEveryLayer) {
  box.library("mkl/libmkl_core.so", "int core(void) { return 1; }");
  box.library("mkl/libmkl_thread.so", "int core(void); int f(void) { return core(); }");
  const Strings program = box.calls(box.library("mkl/libmkl_avx2.so", kUsesF));
  EXPECT_THAT(box.run(program), FailsWith("undefined symbol: f"));
  const test::Run run = box.run_guarded(program);
  box.expect_fix(run, box.finding(run, "undefined-symbol", box.path("mkl/libmkl_avx2.so")));
}

TEST_F(Advice, DoctorTriesTheCataloguesSwitches) {
  const string adapter =
      box.library(box.site + "/torch_npu/_C.so", "", {box.library("far/away/libhccl.so", "")});
  box.file(box.site + "/torch/__init__.py",
           "import ctypes, os\nif os.getenv('TORCH_DEVICE_BACKEND_AUTOLOAD') != '0': ctypes.CDLL('" +
               adapter + "')\n");
  EXPECT_THAT(box.run({box.python, "-c", "import torch"}), FailsWith("libhccl.so"));
  EXPECT_THAT(box.tool({"doctor", "--python", box.python}).out,
              testing::ContainsRegex("tried: it works.\n +export TORCH_DEVICE_BACKEND_AUTOLOAD=0"));
}

TEST_F(Advice, DamagedMetadataCostsOnlyThePackagesName) {
  const string info = box.torch_wheel("2.8.0", "");
  const string summary = for_an_empty_libc10()["summary"];
  const Strings records = {info + "/RECORD",
                           info + "/METADATA",
                           info + "/INSTALLER",
                           info + "/direct_url.json",
                           box.path("env/conda-meta/a-1-0.json"),
                           box.path("env/conda-meta/history")};
  for (const string& damage :
       Strings{"", string("\0\xff.so,,\n\"", 9), string(200'000, '['),
               "torch/lib/libc10.so,sha256=,-99999999999999999999\n,.so,\nRequires-Dist: ["}) {
    for (const string& record : records) box.file(record, damage);
    EXPECT_EQ(for_an_empty_libc10()["summary"], summary);
  }
  for (const string& record : records) {
    std::filesystem::remove(record);
    ASSERT_EQ(mkfifo(record.c_str(), 0600), 0);
  }
  box.file(box.site + "/-.dist-info", "");
  box.file(box.site + "/--.dist-info/RECORD", "torch/lib/libc10.so,,\n");
  EXPECT_EQ(for_an_empty_libc10()["summary"], summary);
}

}  // namespace torchguard::test
