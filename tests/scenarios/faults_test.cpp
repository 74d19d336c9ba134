// One scenario for each kind of fault. The printed message is compared whole with tests/golden;
// TORCHGUARD_TEST_UPDATE=1 rewrites those files.
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

class Fault : public testing::Test {
 protected:
  // Shows the fault without the guard, then checks what the guard prints and logs.
  test::Run explains(const Strings& program, const string& unguarded, const string& code,
                     const string& culprit) {
    const test::Run plain = box.run(program);
    EXPECT_THAT(plain, FailsWith(unguarded));
    test::Run run = box.run_guarded(program);
    EXPECT_EQ(run.status, plain.status);
    found = box.finding(run, code, culprit);
    matches_golden(base::replace_all(run.err, plain.err, ""));
    return run;
  }

  void matches_golden(string text) const {
    const string arch = base::split(base::base_name(dir(system_library("x"))), "-")[0];
    text = base::replace_all(base::replace_all(text, box.root, ""), arch, "ARCH");
    const string path = source_file(string("tests/golden/") +
                                    testing::UnitTest::GetInstance()->current_test_info()->name() + ".txt");
    if (std::getenv("TORCHGUARD_TEST_UPDATE") != nullptr) std::ofstream(path) << text;
    EXPECT_EQ(text, base::read_file(path).value_or(""));
    EXPECT_LE(std::count(text.begin(), text.end(), '\n'), 12);
  }

  // An extension, and the library beside it that it needs.
  Strings pair() {
    needed = box.library(box.site + "/pkg/libcudnnx.so.7", defines_f(1) + "char filler[65536] = {1};");
    return box.calls(box.library(box.site + "/pkg/ext.so", kUsesF, {needed, runpath("$ORIGIN")}));
  }

  void wheel(const string& name, const string& version, const string& more = "") {
    box.file(box.site + "/" + name + "-" + version + ".dist-info/METADATA",
             "Name: " + name + "\nVersion: " + version + "\n" + more);
  }

  Sandbox box;
  string needed;
  json found;
};

}  // namespace

TEST_F(Fault, WrongLibrary) {
  box.torch();
  box.env["TORCHGUARD_MODE"] = "warn";
  const string stale = box.stale_c10();
  const test::Run run = explains(box.import_torch(), "undefined symbol", "wrong-library", stale);
  box.expect_fix(run, found);
}

TEST_F(Fault, WrongLibraryLoadedFirst) {
  const string old = box.library("usr/lib/libnccx.so.2", "int older;");
  const string early = box.library("early/libearly.so", "", {old, runpath(dir(old))});
  const string user = box.library("env/libuser.so", kUsesF,
                                  {box.library("env/libnccx.so.2", defines_f(1)), runpath("$ORIGIN")});
  const test::Run run =
      explains(box.host({"open", early, "open", user}), "undefined symbol: f", "wrong-library", old);
  box.expect_fix(run, found);
}

TEST_F(Fault, MissingLibraryBesideACompiler) {
  const string runtime =
      box.library("BiSheng/lib/libbsomp.so", defines_f(1), {box.library("conda/lib/libdeeper.so", "")});
  box.library("decoy/lib/libbsomp.so", "int lacks_the_symbol;");
  box.env["PATH"] =
      dir(box.file("decoy/bin/x", "")) + ":" + dir(box.file("BiSheng/bin/clang", "")) + ":/usr/bin";
  box.env["CONDA_PREFIX"] = box.path("conda");
  const test::Run run = explains(box.calls(box.library("libuser.so", kUsesF, {runtime})),
                                 "libbsomp.so: cannot open", "missing-library", "libbsomp.so");
  box.expect_fix(run, found);
}

TEST_F(Fault, MissingCannEnvironment) {
  const string hccl = box.library("home/Ascend/ascend-toolkit/latest/lib64/libhccl.so", defines_f(1));
  box.file("home/Ascend/ascend-toolkit/set_env.sh", "");
  const test::Run run = explains(box.calls(box.library("libtorch_npu.so", kUsesF, {hccl})),
                                 "libhccl.so: cannot open", "missing-library", "libhccl.so");
  box.expect_fix(run, found);
}

TEST_F(Fault, MissingLibrariesWithKnownRemedies) {
  box.file(box.torch() + "/version.py", "cuda = '12.4'\n");
  for (const auto& [name, remedy] :
       {std::pair{"libcudnn.so.77", "cuDNN that has libcudnn.so.77, for CUDA 12"},
        {"libatb.so", "install NNAL"},
        {"libcublas.so.77", "the CUDA toolkit"},
        {"libnvidia-ml.so.77", "--gpus all"},
        {"libblas.so.77", "OpenBLAS"}}) {
    const string user = box.library(box.site + "/torch/lib/libtorch_extra.so", "",
                                    {box.library(string("gone/far/") + name, "")});
    EXPECT_THAT(box.run(box.calls(user)), FailsWith("cannot open"));
    EXPECT_THAT(box.run_guarded(box.calls(user)), AllOf(Says("error[missing-library]"), Says(remedy)));
  }
}

TEST_F(Fault, CudaExtensionOnACpuTorch) {
  const string extension =
      box.library(box.site + "/torchvision/_C.so", "",
                  {box.library("gone/far/libcudart.so.77", ""), box.library("gone/far/libc10_cuda.so", "")});
  explains(box.host({"open", box.torch() + "/_C.so", "open", extension}), "libcudart.so.77: cannot open",
           "version-mismatch", extension);
}

TEST_F(Fault, CudaWheelsInLibWhileTorchIsInLib64) {
  box.site = box.path("env/lib64/python3.11/site-packages");
  const string wheels = "env/lib/python3.11/site-packages/nvidia/";
  const string lib = box.torch() + "/lib/";
  const Strings program = box.host(
      {"global",
       box.library(lib + "libtorch_global_deps.so", "",
                   {box.library(wheels + "cublas/lib/libcublas.so.77", "")}),
       "open",
       box.library(lib + "libtorch_cuda.so", "", {box.library(wheels + "nccl/lib/libnccl.so.77", "")})});
  EXPECT_THAT(box.run(program), FailsWith("libcublas.so.77: cannot open"));
  const test::Run run = box.run_guarded(program);
  box.expect_fix(run, box.finding(run, "missing-library", "libcublas.so.77"));
}

TEST_F(Fault, OtherArchitecture) {
  const Strings program = pair();
  box.file(needed, base::read_file(needed).value_or("").replace(18, 1, "\x15"));
  explains(program, "No such file", "bad-file", needed);
}

TEST_F(Fault, Truncated) {
  const Strings program = pair();
  ASSERT_EQ(truncate(needed.c_str(), 8192), 0);
  EXPECT_EQ(box.run(program).status, -SIGBUS);
  const test::Run run = box.run_guarded(program);
  EXPECT_EQ(run.status, -SIGBUS);
  EXPECT_THAT(run, AllOf(Says("is truncated: it has 8192 of at least"), Not(Says("crash-in-load"))));
  box.finding(run, "bad-file", needed);
}

TEST_F(Fault, DanglingLink) {
  const Strings program = pair();
  std::rename(needed.c_str(), (needed + ".1.2").c_str());
  box.link(needed, "libcudnnx.so.7.1.1");
  explains(program, "No such file", "bad-file", needed);
}

TEST_F(Fault, EmptyFile) {
  const Strings program = pair();
  wheel("pkg", "1.0");
  box.file(needed, "");
  explains(program, "file too short", "bad-file", needed);
}

TEST_F(Fault, Unreadable) {
  Strings program = pair();
  chmod(needed.c_str(), 0);
  if (geteuid() == 0) program.insert(program.begin(), {"setpriv", "--bounding-set=-all", "--inh-caps=-all"});
  explains(program, "cannot open shared object file", "bad-file", needed);
}

TEST_F(Fault, CxxAbi) {
  const string declaration = "//c++\n#include <string>\nnamespace c10 { void fail(const std::string&); }\n";
  const string provider = box.library(box.torch() + "/lib/libtorch_abi.so",
                                      declaration + "void c10::fail(const std::string&) {}", {"-lstdc++"});
  const string user =
      box.library(box.site + "/flash_attn/ext.so", declaration + "void call() { c10::fail(\"\"); }",
                  {"-D_GLIBCXX_USE_CXX11_ABI=0", provider, "-lstdc++", runpath(dir(provider))});
  wheel("flash_attn", "2.7.4");
  explains(box.calls(user), "undefined symbol: _ZN3c104failERKSs", "cxx-abi", user);
}

TEST_F(Fault, SignatureChanged) {
  const string provider = box.library(box.torch() + "/lib/libtorch_ops.so",
                                      "//c++\nnamespace c10 { void SetDevice(signed char) {} }");
  const string user = box.library(box.site + "/torchvision/_C.so",
                                  "//c++\nnamespace c10 { void SetDevice(int); void Gone(); } void g() { "
                                  "c10::SetDevice(0); c10::Gone(); }",
                                  {provider, runpath(dir(provider))});
  wheel("torch", "2.13.0");
  wheel("torchvision", "0.15.2", "Requires-Dist: torch (==2.0.1)\n");
  const test::Run run = box.run_guarded(box.host({"open", box.site + "/torch/_C.so", "open", user}));
  EXPECT_THAT(box.run(run.argv), FailsWith("undefined symbol"));
  EXPECT_EQ(box.finding(run, "version-mismatch", user)["summary"],
            "torchvision 0.15.2 was built for another torch than 2.13.0");
  EXPECT_THAT(run, AllOf(Says("2 symbols in all"), Says("requires torch==2.0.1")));
  box.library(user, "//c++\nnamespace c10 { void SetDevice(int); } void g() { c10::SetDevice(0); }",
              {provider, runpath(dir(provider))});
  explains(run.argv, "undefined symbol", "version-mismatch", user);
}

TEST_F(Fault, SymbolGoneFromADependency) {
  const string nccl = box.library("env/lib/libnccx.so.2", "int ncclInit, ncclSend;");
  box.file("env/conda-meta/nccl-2.14.3-h1_0.json", R"({"files": ["lib/libnccx.so.2"]})");
  const string user =
      box.library("libuser.so", "int ncclCommRegister(void); int run(void) { return ncclCommRegister(); }",
                  {nccl, runpath(dir(nccl))});
  explains(box.calls(user), "undefined symbol", "version-mismatch", user);
}

TEST_F(Fault, OldRuntimeLoadedFirst) {
  const string old =
      box.library("usr/lib64/libstdx.so.6", "int older;", {box.version_script("X_1 { global: *; };")});
  const string newer = box.library("conda/lib/libstdx.so.6", defines_f(1),
                                   {box.version_script("X_1 {}; X_2 { global: f; } X_1;")});
  const Strings program =
      box.host({"open", box.library("early/libearly.so", "", {old, runpath(dir(old))}), "open",
                box.library("conda/lib/ext.so", kUsesF, {newer, rpath("$ORIGIN")})});
  const test::Run run = explains(program, "version `X_2' not found", "symbol-version", old);
  box.expect_fix(run, found);
}

TEST_F(Fault, GlibcTooOldGetsNoVariable) {
  const string future =
      box.library("future/libm.so.6", defines_f(1), {box.version_script("GLIBC_2.99 { global: f; };")});
  const Strings program = box.calls(box.library("future/ext.so", kUsesF, {future}));
  EXPECT_THAT(box.run(program), FailsWith("version `GLIBC_2.99' not found"));
  EXPECT_THAT(box.run_guarded(program),
              AllOf(Says("[symbol-version]"), Says("No variable fixes that"), Not(Says("export "))));
}

TEST_F(Fault, UnderLinked) {
  box.library("pkg/libhelper.so", defines_f(1));
  const string user = box.library("pkg/ext.so", kUsesF);
  const test::Run run = explains(box.calls(user), "undefined symbol: f", "undefined-symbol", user);
  box.expect_fix(run, found);
}

TEST_F(Fault, AddressSpaceLimit) {
  const string big = box.library("libbig.so", "char space[1500000000];");
  explains({"sh", "-c", "ulimit -v 1048576; exec " + base::join(box.calls(big), " ")},
           "failed to map segment", "map-failed", big);
}

TEST_F(Fault, NoexecMount) {
  if (box.run({"unshare", "-rm", "true"}).status != 0)
    GTEST_SKIP() << "mount namespaces are not allowed here";
  const string library = box.library("cache/libjit.so", "");
  explains({"unshare", "-rm", "sh", "-c",
            "mount --bind -o noexec ../cache ../cache && exec " + base::join(box.calls(library), " ")},
           "failed to map segment", "map-failed", library);
}

TEST_F(Fault, CrashInAConstructor) {
  const string crashing = box.library("pkg/libfast.so",
                                      "void probe_cpu(void) { *(volatile int*)0 = 1; "
                                      "}\n__attribute__((constructor)) void start_up(void) {\nprobe_cpu(); }",
                                      {"-g"});
  explains(box.calls(box.library("pkg/ext.so", "", {crashing, runpath("$ORIGIN")})), "", "crash-in-load",
           crashing);
}

TEST_F(Fault, CrashFromInterposition) {
  const string early = box.library("libearly.so", "int* table(void) { return 0; }");
  const string victim = box.library("libvictim.so",
                                    "int* table(void) { static int t; return &t; } "
                                    "__attribute__((constructor)) void start_up(void) { *table() = 1; }");
  EXPECT_THAT(box.run(box.host({"open", early, "open", victim})), Succeeds());
  explains(box.host({"global", early, "open", victim}), "", "crash-in-load", victim);
}

TEST_F(Fault, CrashFromRegisteringTwice) {
  const string registry = box.library("libregistry.so", R"(//c++
      extern "C" void abort();
      namespace torch { struct Library { void define(); }; void Library::define() { static int n; if (n++) abort(); } })");
  const string source = R"(//c++
      namespace torch { struct Library { void define(); }; }
      extern "C" __attribute__((constructor)) void start_up() { torch::Library().define(); })";
  const string first = box.library("a/ops/_C.so", source, {registry, runpath(box.root)});
  const string second = box.library("b/ops/_C.so", source + " int newer;", {registry, runpath(box.root)});
  explains(box.host({"open", first, "open", second}), "", "crash-in-load", second);
}

TEST_F(Fault, UnknownErrorKeepsGlibcsText) {
  const string library = box.library(
      "libleaky.so", R"(int run(void) { while (dup(0) >= 0) {} exit(!dlopen("libz.so.1", RTLD_NOW)); })");
  const test::Run run =
      box.run_guarded({"sh", "-c", "ulimit -n 40; exec " + base::join(box.calls(library), " ")});
  EXPECT_THAT(
      run,
      AllOf(FailsWith("error[load-failed]: libz.so.1: cannot open shared object file: Too many open files"),
            Says("opened by: " + library)));
}

TEST_F(Fault, TranslatedMessagesAreRecognised) {
  const Strings program = pair();
  std::remove(needed.c_str());
  box.env["LANGUAGE"] = "de";
  box.env["LOCPATH"] = box.root;
  box.env["LANG"] = "de_DE.UTF-8";
  box.run({"localedef", "-i", "de_DE", "-f", "UTF-8", box.path("de_DE.UTF-8")});
  if (!base::contains(box.run(program).err, "Datei"))
    GTEST_SKIP() << "glibc's German messages (libc-l10n, locales) are not installed";
  EXPECT_THAT(box.run_guarded(program),
              AllOf(Says("Datei"), Says("error[missing-library]: libcudnnx.so.7 was not found")));
}

TEST_F(Fault, StubDriver) {
  const string stub = box.library("cuda/lib64/stubs/libcuda.so.1", "");
  const test::Run run =
      box.run_guarded(box.host({"open", "libcuda.so.1", "exit", "34"}), {{"LD_LIBRARY_PATH", dir(stub)}});
  EXPECT_EQ(box.finding(run, "stub-driver", stub)["severity"], "error");
  const string text = box.tool({"explain", run.logs}).out;
  matches_golden(text.substr(text.find("\n\n") + 2));
}

TEST_F(Fault, CompatDriverAheadOfANewerOne) {
  const string compat =
      box.link("cuda/compat/libcuda.so.1", box.library("cuda/compat/libcuda.so.525.60", ""));
  const string host = box.link("host/libcuda.so.1", box.library("host/libcuda.so.550.54", ""));
  box.finding(box.run_guarded(box.host({"open", "libcuda.so.1"}),
                              {{"LD_LIBRARY_PATH", dir(compat) + ":" + dir(host)}}),
              "wrong-library", compat);
}

TEST_F(Fault, TwoOpenMpRuntimes) {
  const string gnu = box.library("a/libgomp.so.1", "");
  const string llvm = box.library("b/libiomp5.so", "");
  EXPECT_THAT(box.alarms(box.run_guarded(
                  box.host({"open", gnu, "open", box.library("c/libgomp-a34b3233.so.1", "")}))),
              IsEmpty());
  const test::Run run = box.unchanged(box.host({"open", gnu, "open", llvm}));
  box.finding(run, "duplicate-runtime", llvm);
  const string text = box.tool({"explain", run.logs}).out;
  matches_golden(text.substr(text.find("\n\n") + 2));
  EXPECT_THAT(box.alarms(box.run_guarded(run.argv, {{"LD_PRELOAD", llvm}})), IsEmpty());
}

TEST_F(Fault, TwoTorches) {
  const string other = box.library("libtorch/lib/libc10.so.2", "");
  box.finding(box.run_guarded(box.host({"open", box.torch() + "/_C.so", "open", other})), "duplicate-runtime",
              other);
}

TEST(ExecStack, IsRefusedFromGlibc241) {
  Sandbox box;
  const string library = box.library("libold.so", "int run(void) { return 1; }", {"-Wl,-z,execstack"});
  const test::Run plain = box.run(box.calls(library));
  if (plain.status == 0)
    GTEST_SKIP() << "this loader is older than glibc 2.41; scripts/matrix has a newer one";
  EXPECT_THAT(plain, FailsWith("cannot enable executable stack"));
  const test::Run run = box.run_guarded(plain.argv);
  EXPECT_THAT(run, Says("patchelf --clear-execstack " + library));
  box.expect_fix(run, box.finding(run, "exec-stack", library));
}

}  // namespace torchguard::test
