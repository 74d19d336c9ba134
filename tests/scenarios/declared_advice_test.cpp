// The first fix comes from what packages declare, and from the state of the environment.
// bench/breakages.py applies such fixes to real installs.
#include <filesystem>
#include "installs/conda.hpp"
#include "tests/support/scanned_venv.hpp"

namespace torchguard::test {
namespace {

using testing::EndsWith;

class Declared : public testing::Test {
 protected:
  // The import fails with `error`. Returns the first finding of a scan.
  json finding_for(const string& module, const string& error) {
    EXPECT_THAT(box.imports(module), FailsWith(error));
    return box.report()["findings"][0];
  }

  string torch_user(const string& name, const string& symbol) {
    return box.package(name, "void gone(void) __asm__(\"" + symbol + "\"); void (*keep)(void) = gone;",
                       {box.site + "/torch/lib/libc10.so"}, "import torch");
  }

  void conda_record(const string& name, const string& version, const string& file,
                    const Strings& depends = {}) {
    box.file("env/conda-meta/" + name + "-" + version + "-h0_0.json",
             json{{"files", {file.substr(box.path("env/").size())}},
                  {"depends", depends},
                  {"link", {{"source", box.path("cache/" + name)}}}}
                 .dump());
  }

  ScannedVenv box;
};

}  // namespace

TEST_F(Declared, ACompanionGetsTheReleaseThatGoesWithTorch) {
  box.torch_wheel("2.8.0", "");
  box.installed("torchaudio", "2.11.0", {torch_user("torchaudio", "_ZN3c104goneEv")});
  EXPECT_THAT(first_command(finding_for("torchaudio", "undefined symbol")),
              EndsWith("install torchaudio==2.8.* torch==2.8.0"));
}

TEST_F(Declared, AMissingStableSymbolMeansThatTheExtensionIsTooNew) {
  box.torch_wheel("2.8.0", "");
  box.installed("fast", "2.0", {torch_user("fast", "torch_call_dispatcher")}, {"torch"});
  const json finding = finding_for("fast", "torch_call_dispatcher");
  EXPECT_EQ(finding["summary"], "fast 2.0 was built for a later torch than 2.8.0");
  EXPECT_THAT(first_command(finding), EndsWith("install fast<2.0 torch==2.8.0"));
}

TEST_F(Declared, AWheelOfAnotherReleaseIsReplacedByTheOneThatIsRequired) {
  box.installed("nvidia-cudnn-cu12", "9.10",
                {box.library(box.site + "/nvidia/cudnn/lib/libcudnn_part.so.9", kRuns)});
  box.installed("net", "1.0", {box.package("net", kUsesF, {box.absent("libcudnn_part.so.8")})},
                {"nvidia-cudnn-cu12==8.9.2"});
  EXPECT_THAT(first_command(finding_for("net", "libcudnn_part.so.8")),
              EndsWith("--no-deps nvidia-cudnn-cu12==8.9.2"));
}

TEST_F(Declared, TheRequiredReleaseIsTheFixThoughAStrangersCopyHasTheSymbol) {
  const string both = "int ringInit(void) { return 1; } int ringResume(void) { return 1; }";
  const string stranger = box.library("toolkit/libring.so.2", both);
  const string own = box.library(box.site + "/ring/libring.so.2", "int ringInit(void) { return 1; }");
  const string user = box.package("net", "int ringResume(void); int (*keep)(void) = ringResume;",
                                  {stranger, rpath(dir(own))});
  box.env["LD_LIBRARY_PATH"] = dir(stranger);
  box.installed("ring", "2.1", {own});
  box.installed("net", "1.0", {user}, {"ring==2.7"});
  const json finding = finding_for("net", "ringResume");
  EXPECT_EQ(finding["summary"], "net 1.0 requires ring==2.7, and 2.1 is installed");
  EXPECT_THAT(first_command(finding), EndsWith("ring==2.7"));
}

TEST_F(Declared, InAProjectTheFixGoesThroughItsLockFile) {
  box.installed("net", "1.0", {box.package("net", kUsesF, {box.absent("libtiles.so.1")})}, {"tiles>=2"});
  std::filesystem::rename(box.path("env"), box.path(".venv"));
  box.python = box.path(".venv/bin/python");
  box.file("pyproject.toml", "");
  box.file("uv.lock", "");
  EXPECT_EQ(first_command(finding_for("net", "libtiles.so.1")), "add --project " + box.root + " tiles>=2");
}

TEST_F(Declared, CondaGetsWhatItsRecordDependsOn) {
  const string codec = box.library("env/lib/libcodec.so.1", "int f_old(void) { return 1; }");
  conda_record("fast", "1.0", box.package("fast", kUsesF, {box.absent("libcodec.so.1"), rpath(dir(codec))}),
               {"__glibc >=2.17", "libcodec >=1.2,<2.0a0"});
  std::filesystem::remove(codec);
  EXPECT_THAT(first_command(finding_for("fast", "libcodec.so.1")), EndsWith(" libcodec >=1.2,<2.0a0"));
}

TEST_F(Declared, CondasCacheGoesFirstIfItSharesTheDamage) {
  const string module = box.package("fast", kRuns);
  conda_record("fast", "1.0", module);
  box.file(module, "");
  EXPECT_THAT(first_command(finding_for("fast", "file too short")), testing::StartsWith("install "));
  const string cached = box.file("cache/fast/" + module.substr(box.path("env/").size()), "");
  box.file("cache/fast/info/index.json", "{}");
  std::filesystem::remove(cached);
  std::filesystem::create_hard_link(module, cached);
  EXPECT_THAT(first_command(finding_for("fast", "file too short")),
              testing::StartsWith("-c rm -r " + box.path("cache/fast") + " && "));
  box.file("env/conda-meta/history", "# cmd: micromamba create\n");
  EXPECT_THAT(first_command(finding_for("fast", "file too short")),
              AllOf(HasSubstr("micromamba remove"), Not(HasSubstr("--force-reinstall"))));
}

TEST_F(Declared, AnInterruptedPipIsNamed) {
  const string module = box.package("fast", kRuns);
  std::filesystem::rename(box.installed("fast", "1.0", {box.site + "/fast/__init__.py", module}),
                          box.site + "/~ast-1.0.dist-info");
  std::filesystem::remove(module);
  const json finding = finding_for("fast", "ImportError");
  EXPECT_THAT(finding["text"], HasSubstr("pip was stopped while it replaced fast 1.0"));
  EXPECT_THAT(first_command(finding), EndsWith(" fast==1.0"));
  std::filesystem::remove_all(box.site + "/fast");
  EXPECT_THAT(headlines(box.report()), IsEmpty());
}

TEST_F(Declared, ACopyOnThePathThatHidesTheOwnIsTakenOffIt) {
  box.torch_wheel("2.8.0", "");
  torch_user("fast", "_ZN3c104goneEv");
  std::filesystem::create_directory(box.path("old"));
  std::filesystem::rename(box.site + "/fast", box.path("old/fast"));
  box.package("fast", kRuns);
  box.env["PYTHONPATH"] = box.path("old");
  box.expect_fix(box.imports("fast"), finding_for("fast", "undefined symbol"));
}

TEST_F(Declared, ACopyOnThePathThatOnlyLacksALibraryGetsTheLibraryFirst) {
  box.package("fast", kUsesF, {box.absent("libsdk.so")});
  std::filesystem::create_directory(box.path("mine"));
  std::filesystem::rename(box.site + "/fast", box.path("mine/fast"));
  box.package("fast", kRuns);
  box.env["PYTHONPATH"] = box.path("mine");
  EXPECT_EQ(finding_for("fast", "libsdk.so")["fixes"][0]["text"], "unset PYTHONPATH");

  box.library("sdk/lib/libsdk.so", defines_f(1));
  box.env["PATH"] += ":" + dir(box.file("sdk/bin/cc", ""));
  const json finding = finding_for("fast", "libsdk.so");
  EXPECT_EQ(finding["fixes"][0]["env"], (json{{"LD_LIBRARY_PATH", box.path("sdk/lib")}}));
  EXPECT_EQ(finding["fixes"].back()["text"], "unset PYTHONPATH");
  box.expect_fix(box.imports("fast"), finding);
}

TEST_F(Declared, AVendorsBuildIsNeverReplacedFromAnIndex) {
  box.file(box.torch_wheel("2.8.0", "12.6") + "/WHEEL", "Tag: cp311-cp311-linux_aarch64\n");
  box.file(box.site + "/torch/lib/libc10.so", "");
  const json finding = finding_for("torch", "file too short");
  EXPECT_EQ(first_command(finding), "");
  EXPECT_THAT(finding["fixes"][0]["text"], HasSubstr("PyPI does not have this build"));
}

TEST_F(Declared, APlainLinuxTagAloneMakesNoBuildAVendors) {
  box.file(box.torch_wheel("2.2.2", "12.1", {"nvidia-nvtx-cu12; platform_machine == 'x86_64'"}) + "/WHEEL",
           "Tag: cp311-cp311-linux_x86_64\n");
  box.installed("nvidia-nvtx-cu12", "12.1");
  box.file(box.installed("fast", "1.0", {torch_user("fast", "_ZN3c104goneEv")}) + "/WHEEL",
           "Tag: py3-none-linux_x86_64\n");
  EXPECT_THAT(first_command(finding_for("fast", "undefined symbol")),
              EndsWith("--upgrade fast torch==2.2.2"));
}

TEST_F(Declared, AProductIsNamedAndNotItsFile) {
  const string library =
      box.library("Ascend/cann-9.0.0/lib64/libtrace_x.so", "int TraceInit(void) { return 0; }");
  box.installed("npu", "2.7.1",
                {box.package("npu", "int TraceTime(void); int (*keep)(void) = TraceTime;",
                             {library, rpath(dir(library))})});
  EXPECT_THAT(finding_for("npu", "TraceTime")["fixes"][0]["text"], HasSubstr("another release of CANN"));
}

TEST_F(Declared, ALaterReleaseThatDroppedAVersionIsNotCalledOld) {
  const auto runtime = [&](const string& version) {
    return box.library("oneapi/libur_x.so.0", defines_f(1), {box.version_script(version + " { f; };")});
  };
  box.package("xpu", kUsesF, {runtime("UR_0.10"), rpath(box.path("oneapi"))});
  runtime("UR_0.11");
  EXPECT_THAT(finding_for("xpu", "UR_0.10")["text"],
              AllOf(HasSubstr("is of another release"), Not(HasSubstr("old"))));
  runtime("UR_0.9");
  EXPECT_THAT(finding_for("xpu", "UR_0.10")["summary"], HasSubstr("is too old"));
}

TEST_F(Declared, ALibraryOnTheRunPathThatWasNotLinkedIsFound) {
  const string definer = box.library("sdk/runtime/libmath_x.so", defines_f(1));
  box.package("fast", kUsesF, {runpath(dir(definer))});
  box.expect_fix(box.imports("fast"), finding_for("fast", "undefined symbol: f"));
}

TEST_F(Declared, OnlyAnOldPybind11IsReportedUnderNumPy2) {
  box.installed("numpy", "2.1.0");
  const auto built_with = [&](const string& name) {
    box.package("fast", "const char* texts[] = {\"__pybind11_internals_v4\", \"" + name +
                            "\"}; void* PyCapsule_GetPointer(); void* keep = PyCapsule_GetPointer;");
    EXPECT_THAT(box.imports("fast"), Succeeds());
    return alarms_in(box.report());
  };
  EXPECT_THAT(built_with("numpy.core.multiarray"), ElementsAre("warning version-mismatch _C.so"));
  EXPECT_THAT(built_with("numpy._core"), IsEmpty());
}

TEST(Conda, MatchSpecsAndAddresses) {
  const installs::Package package{.name = "libx", .version = "1.4.2", .build = "cpu_h1"};
  for (const char* spec :
       {"libx", "libx >=1.2,<2.0a0", "libx 1.4.*", "libx 1.3.*|1.4.*", "libx * cpu_*", "libx 1.4.2 cpu_h1"})
    EXPECT_TRUE(installs::meets_match_spec(package, spec)) << spec;
  for (const char* spec : {"libx >=1.5", "libx 1.3.*", "libx * cuda*", "libx 1.4.1 cpu_h1"})
    EXPECT_FALSE(installs::meets_match_spec(package, spec)) << spec;
  EXPECT_EQ(installs::without_credentials("at https://me:p@ss@example.org/t/secret/x?key=1 now"),
            "at https://example.org/x now");
}

}  // namespace torchguard::test
