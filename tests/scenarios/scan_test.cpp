// What `scan` finds, and what it leaves alone. Each fault is first shown by a real import.
#include <filesystem>

#include "tests/support/scanned_venv.hpp"

namespace torchguard::test {
namespace {

using testing::UnorderedElementsAre;

constexpr const char* kUsesGoneC10 =
    "void gone(void) __asm__(\"_ZN3c104goneEv\"); void (*keep)(void) = gone;\n";

TEST(Scan, FindsEveryBrokenPackageAtOnceAndRunsNothing) {
  ScannedVenv box;
  box.torch_wheel("2.10.0", "");
  const string c10 = box.site + "/torch/lib/libc10.so";
  const Strings stale = {box.package("vis", kUsesGoneC10, {c10}, "import torch"),
                         box.module("vis/ops.so", kUsesGoneC10, {c10})};
  box.installed("vis", "0.1", stale, {"torch==2.1.0"});
  const string cut = box.package("audio", "char filler[65536] = {1};");
  box.installed("audio", "1.0", {cut});
  std::filesystem::resize_file(cut, 8192);
  box.package("codec", kUsesF, {box.absent("libcodec.so.3")});
  box.package("player", kUsesF, {box.absent("libcodec.so.3")});
  const string mark = "open('" + box.path("ran") + "', 'w')";
  box.package("loud",
              "int creat(const char*, int); __attribute__((constructor)) void f(void) { creat(\"" +
                  box.path("ran") + "\", 0600); }",
              {}, mark);
  EXPECT_THAT(box.imports("vis"), FailsWith("undefined symbol"));
  EXPECT_EQ(box.imports("audio").status, -SIGBUS);
  EXPECT_THAT(box.imports("codec"), FailsWith("libcodec.so.3"));
  box.file(box.site + "/loud.pth", "import os; " + mark);

  const json report = box.report();
  EXPECT_THAT(headlines(report), ElementsAre("error bad-file _C.so", "error missing-library libcodec.so.3",
                                             "error version-mismatch _C.so"));
  EXPECT_THAT(first_command(report["findings"][0]),
              HasSubstr("--force-reinstall --no-deps --no-cache-dir audio==1.0"));
  EXPECT_EQ(report["findings"][1]["affects"].size(), 2);
  EXPECT_EQ(report["findings"][2]["package"], "vis 0.1");
  EXPECT_EQ(report["findings"][2]["affects"], json(stale));
  EXPECT_THAT(alarms_in(box.report({"VIS", "loud"})), ElementsAre("error version-mismatch _C.so"));
  EXPECT_FALSE(base::exists(box.path("ran")));
}

TEST(Scan, TheWaysThatHealthyWheelsAreLinkedAreNoAlarm) {
  ScannedVenv box;
  box.torch_wheel("2.10.0", "");
  box.package("after_torch", kRuns, {box.site + "/torch/lib/libc10.so"}, "import torch");
  const string leaf = box.library(box.site + "/imaging.libs/libz-1a2b3c4d.so.1", defines_f(1));
  const string middle = box.library(box.site + "/imaging.libs/libpng-5e6f7a8b.so.16", kUsesF, {leaf});
  box.package("imaging", "", {middle, rpath("$ORIGIN/../imaging.libs")});
  box.package("after_imaging", kUsesF, {leaf}, "import imaging");
  const string core = box.library(box.site + "/by_hand/libcore.so", defines_f(1));
  box.package("by_hand", kUsesF, {}, "import ctypes; ctypes.CDLL('" + core + "', ctypes.RTLD_GLOBAL)");
  box.file(box.site + "/imaging/libscript.so", "INPUT(libz.so.1)");
  box.module("imaging/_C.cpython-36m-x86_64-linux-gnu.so", "");
  box.link(box.site + "/imaging/up", "..");
  for (const char* name : {"after_torch", "after_imaging", "by_hand"})
    EXPECT_THAT(box.imports(name), Succeeds());

  EXPECT_THAT(headlines(box.report({"--strict"})), IsEmpty());
  EXPECT_EQ(base::split(box.scan().out, "\n").size(), 3);
}

TEST(Scan, ALibraryElsewhereDoesNotExcuseAModuleThatNothingHelps) {
  ScannedVenv box;
  box.package("solver", kUsesF, {box.library(box.site + "/solver/lib/libsolve.so", defines_f(1))});
  const test::Run failed = box.imports("solver");
  EXPECT_THAT(failed, FailsWith("libsolve.so"));

  const json report = box.report();
  ASSERT_THAT(headlines(report), ElementsAre("error missing-library libsolve.so"));
  box.expect_fix(failed, report["findings"][0]);
}

TEST(Scan, VariantsPlugInsAndADriverAreNotes) {
  ScannedVenv box;
  box.library(box.site + "/quant/libquant_cpu.so", kRuns);
  box.library(box.site + "/quant/libquant_cuda118.so", kUsesF, {box.absent("libcudart.so.11.0")});
  box.library(box.site + "/quant/plugins/transport.so", kUsesF, {box.absent("libvendor.so.2")});
  box.package("gpu", kUsesF, {box.absent("libascend_hal.so")});

  EXPECT_THAT(
      headlines(box.report({"--strict"})),
      UnorderedElementsAre("note missing-library libcudart.so.11.0", "note missing-library libvendor.so.2",
                           "note missing-library libascend_hal.so"));
  EXPECT_THAT(box.scan(), AllOf(Shows("3 notes"), Not(Shows("libvendor"))));
  EXPECT_THAT(box.scan({"--notes"}), Shows("transport.so lacks libvendor.so.2"));

  box.file(box.site + "/quant/__init__.py", "def connect(): return ctypes.CDLL(plugins / 'transport.so')");
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("warning missing-library libvendor.so.2"));
  EXPECT_EQ(box.scan().status, 0);
  EXPECT_EQ(box.scan({"--strict"}).status, 1);
}

// As mpi4py has MPI.mpich and MPI.openmpi.
TEST(Scan, AnImportedModuleMayHaveVariantsOfItsName) {
  ScannedVenv box;
  box.file(box.site + "/comm/__init__.py", "");
  box.file(box.site + "/comm/run.py", "from . import MPI");
  box.module("comm/MPI.mpich.abi3.so", kUsesF, {box.absent("libmpi.so.912")});
  const string mpi = box.absent("libmpi.so.940");
  box.module("comm/MPI.openmpi.abi3.so", kUsesF, {mpi});
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("error missing-library libmpi.so.940"));
  EXPECT_THAT(alarms_in(box.report({}, {{"LD_LIBRARY_PATH", dir(mpi)}})), IsEmpty());
}

// As CuPy's cutensor.py is.
TEST(Scan, AWrapperOfAnOptionalLibraryIsAnErrorOnlyIfItsPackageImportsIt) {
  ScannedVenv box;
  box.package("arrays", kRuns);
  box.module("arrays/_tensor.so", kUsesF,
             {box.absent("libcutensor.so.92"), box.absent("libcutensorMg.so.92")});
  box.file(box.site + "/arrays/tensor.py", "from . import _tensor");
  EXPECT_THAT(box.imports("arrays"), Succeeds());
  EXPECT_THAT(headlines(box.report()), ElementsAre("note missing-library libcutensor.so.92"));

  box.file(box.site + "/arrays/__init__.py", "from . import tensor");
  EXPECT_THAT(box.imports("arrays"), FailsWith("libcutensor.so.92"));
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("error missing-library libcutensor.so.92"));
}

TEST(Scan, FilesThatAreNotMeantForAPlainProcessAreNotes) {
  ScannedVenv box;
  box.package("cluster", kRuns, {}, "def start(env): env['LD_PRELOAD'] = 'liballoc.so'");
  const string allocator =
      box.library(box.site + "/cluster/liballoc.so",
                  "__thread char cache[20000] __attribute__((tls_model(\"initial-exec\"))); char* get(void) "
                  "{ return cache; }");
  const string bridge = box.module("cluster/_bridge.so",
                                   "int aoti_torch_get_dim(void); int (*keep)(void) = aoti_torch_get_dim;");
  EXPECT_THAT(box.run(box.loads(allocator)), FailsWith("static TLS"));
  EXPECT_THAT(box.imports("cluster._bridge"), FailsWith("aoti_torch_get_dim"));
  EXPECT_THAT(headlines(box.report({"--strict"})),
              UnorderedElementsAre("note static-tls liballoc.so", "note undefined-symbol _bridge.so"));
}

TEST(Scan, OperatorsForAnAbsentTorchMatterOnlyIfTheirPackageRequiresIt) {
  ScannedVenv box;
  const Strings files = {box.package("points", kRuns),
                         box.library(box.site + "/points/torch_ops.so", kUsesF,
                                     {box.absent("libtorch_cpu.so.9"), box.absent("libc10.so.9")})};
  box.installed("points", "1.0", files);
  EXPECT_THAT(box.imports("points"), Succeeds());
  EXPECT_THAT(alarms_in(box.report()), IsEmpty());
  box.installed("points", "1.0", files, {"torch"});
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("error missing-library libtorch_cpu.so.9"));
}

TEST(Scan, APackageThatLoadsTheCudaWheelsFirstDoesNotMeetTheSystemsCopy) {
  ScannedVenv box;
  const string wheel = box.library(box.site + "/nvidia/nccl/lib/libnccl.so.2", defines_f(1));
  box.env["LD_LIBRARY_PATH"] = dir(box.library("system/libnccl.so.2", ""));
  const string module = box.package("comm", kUsesF, {wheel}, "import ctypes; ctypes.CDLL('" + wheel + "')");
  EXPECT_THAT(box.run(box.loads(module)), FailsWith("undefined symbol"));
  EXPECT_THAT(box.imports("comm"), Succeeds());
  box.installed("comm", "1.0", {module}, {"cuda-pathfinder>=1.5"});
  EXPECT_THAT(alarms_in(box.report()), IsEmpty());
}

TEST(Scan, ADigitWithinAWordMakesNoVariant) {
  ScannedVenv box;
  box.package("gui", kRuns);
  box.library(box.site + "/gui/libscene2dplugin.so", kUsesF, {box.absent("libScene2D.so.6")});
  box.library(box.site + "/gui/libscene3dplugin.so", kUsesF, {box.absent("libScene3D.so.6")});
  EXPECT_THAT(alarms_in(box.report()), IsEmpty());
}

TEST(Scan, AnUnusedPlugInForANewerSystemLibraryIsANote) {
  ScannedVenv box;
  const auto fabric = [&](const string& version) {
    return box.library("system/libnet.so.1", defines_f(1), {box.version_script(version + " { f; };")});
  };
  box.package("comm", kRuns);
  box.library(box.site + "/comm/transport.so", kUsesF, {fabric("NET_1.8"), runpath(box.path("system"))});
  fabric("NET_1.6");
  EXPECT_THAT(box.run(box.loads(box.site + "/comm/transport.so")), FailsWith("NET_1.8"));
  EXPECT_THAT(headlines(box.report({"--strict"})), ElementsAre("note symbol-version libnet.so.1"));
}

TEST(Scan, AFamilyOfWhichNoVariantLoadsIsOneErrorAboutTheNearest) {
  ScannedVenv box;
  const string nearest = box.absent("libavfilter.so.97");
  box.package("video", kRuns);
  box.library(box.site + "/video/libcore7.so", kUsesF, {nearest});
  box.library(box.site + "/video/libcore8.so", kUsesF,
              {box.absent("libavfilter.so.98"), box.absent("libavutil.so.98")});

  EXPECT_THAT(alarms_in(box.report()), IsEmpty());  // nothing uses any of them

  std::filesystem::remove(box.site + "/video/_C.so");
  box.file(box.site + "/video/__init__.py", R"(import ctypes
for release in (8, 7):
    try:
        ctypes.CDLL(f"{__path__[0]}/libcore{release}.so")
        break
    except OSError:
        pass
else:
    raise ImportError("no FFmpeg"))");
  EXPECT_THAT(box.imports("video"), FailsWith("no FFmpeg"));
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("error missing-library libavfilter.so.97"));
  EXPECT_THAT(alarms_in(box.report(
                  {}, {{"LD_LIBRARY_PATH", dir(box.library("ffmpeg/libavfilter.so.97", defines_f(1)))}})),
              IsEmpty());
}

TEST(Scan, AMissingDriverHidesNoWrongBuild) {
  ScannedVenv box;
  box.torch_wheel("2.10.0", "");
  const string driver = box.absent("libascend_hal.so");
  box.package("kernels", string(kUsesGoneC10) + kUsesF, {driver, box.site + "/torch/lib/libc10.so"},
              "import torch");
  EXPECT_THAT(box.imports("kernels", {{"LD_LIBRARY_PATH", dir(driver)}}), FailsWith("_ZN3c104goneEv"));

  EXPECT_THAT(alarms_in(box.report()), ElementsAre("error version-mismatch _C.so"));
}

TEST(Scan, ABrokenTorchIsNotBlamedOnItsUsers) {
  ScannedVenv box;
  box.torch_wheel("2.10.0", "");
  const string c10 = box.site + "/torch/lib/libc10.so";
  box.library(box.site + "/vis/libops.so", uses_c10(), {c10});
  const string stale = box.stale_c10();
  EXPECT_THAT(box.imports("torch"), FailsWith("undefined symbol"));
  const json report = box.report();
  ASSERT_THAT(headlines(report), ElementsAre("error wrong-library libc10.so"));
  EXPECT_EQ(report["findings"][0]["culprit"], stale);

  box.env.erase("LD_LIBRARY_PATH");
  std::filesystem::remove(c10);
  EXPECT_THAT(headlines(box.report()), ElementsAre("error missing-library libc10.so"));
}

TEST(Scan, AnotherPythonLibcOrArchitecture) {
  ScannedVenv box;
  box.file(box.site + "/old/__init__.py", "from . import _C");
  box.module("old/_C.cpython-36m-x86_64-linux-gnu.so", "");
  box.package("alpine", kUsesF, {box.absent("libc.musl-x86_64.so.1")});
  for (const string& path : {box.package("power", ""), box.module("power/more.abi3.so", "")})
    box.file(path, base::read_file(path).value_or("").replace(18, 1, "\x15"));
  for (const char* name : {"old", "alpine", "power"})
    EXPECT_THAT(box.imports(name), FailsWith("ImportError"));

  const json report = box.report();
  ASSERT_EQ(report["findings"].size(), 3);
  EXPECT_THAT(report["findings"][0]["summary"], HasSubstr("built for musl"));
  EXPECT_THAT(report["findings"][1]["summary"], HasSubstr("another Python"));
  EXPECT_THAT(report["findings"][2]["summary"], HasSubstr("built for ppc64"));
  EXPECT_THAT(alarms_in(report), testing::Each(testing::StartsWith("error")));
}

TEST(Scan, RecordsShowWhatNoImportWould) {
  ScannedVenv box;
  box.torch_wheel("2.10.0", "12.8", {"nvidia-cuda-nvrtc-cu12==12.8.93"});
  const string shared = box.site + "/nvidia/nccl/lib/libnccl.so.2";
  box.installed("nvidia-nccl-cu12", "2.27", {box.library(shared, defines_f(1))});
  box.installed("nvidia-nccl-cu11", "2.21", {box.library(shared, defines_f(2))});
  const string late = box.library(box.site + "/engine/liblate.so", kRuns);
  box.installed("engine", "1.0", {late, box.package("engine", kRuns)});
  std::filesystem::remove(late);
  EXPECT_THAT(box.imports("torch, engine"), Succeeds());

  const json report = box.report();
  ASSERT_THAT(headlines(report),
              ElementsAre("warning missing-library liblate.so", "warning overwritten-file libnccl.so.2",
                          "warning missing-library nvidia-cuda-nvrtc-cu12"));
  EXPECT_THAT(first_command(report["findings"][1]), HasSubstr("nvidia-nccl-cu12==2.27"));
  EXPECT_THAT(first_command(report["findings"][2]), HasSubstr("nvidia-cuda-nvrtc-cu12==12.8.93"));
}

TEST(Scan, NoCommandReplacesTheCopyThatTorchNeeds) {
  ScannedVenv box;
  box.torch_wheel("2.12.0", "13.0", {"nvidia-nccl-cu13"});
  const string shared = box.site + "/nvidia/nccl/lib/libnccl.so.2";
  box.installed("nvidia-nccl-cu12", "2.27", {box.library(shared, defines_f(1))});
  const string plugin =
      box.package("plugin", kUsesF, {shared, "-Wl,-z,now,-rpath," + base::directory_name(shared)});
  box.installed("nvidia-nccl-cu13", "2.28", {box.library(shared, "int other() { return 2; }")});
  EXPECT_THAT(box.imports("plugin"), FailsWith("undefined symbol"));
  EXPECT_THAT(box.report()["findings"].dump(), testing::Not(HasSubstr("nvidia-nccl-cu12==")));

  std::filesystem::remove(plugin);
  json report = box.report();
  EXPECT_THAT(headlines(report), ElementsAre("note overwritten-file libnccl.so.2"));

  std::filesystem::remove(shared);
  report = box.report();
  ASSERT_THAT(headlines(report), ElementsAre("warning missing-library libnccl.so.2"));
  EXPECT_THAT(first_command(report["findings"][0]), HasSubstr("nvidia-nccl-cu13==2.28"));
}

TEST(Scan, OperatorsNeedNoTagOfThisPython) {
  ScannedVenv box;
  box.torch_wheel("2.12.0", "");
  const string operators = box.library(box.site + "/quant/_C_ops.cpython-36m-x86_64-linux-gnu.so", kRuns,
                                       {"-Wl,--no-as-needed", box.site + "/torch/lib/libc10.so"});
  box.file(box.site + "/quant/__init__.py", "import torch, ctypes; ctypes.CDLL('" + operators + "')");
  EXPECT_THAT(box.imports("quant"), Succeeds());
  EXPECT_THAT(alarms_in(box.report()), IsEmpty());
}

TEST(Scan, OddFilesAreFindingsAndDoNotStopIt) {
  ScannedVenv box;
  box.link(box.site + "/odd/libloop.so", "libloop.so");
  box.link(box.site + "/odd/libdangling.so", "libdangling.so.1");
  box.link(box.site + "/odd/circle", "circle");
  box.file(box.site + "/odd/libempty.so", "");
  mkfifo((box.site + "/odd/libpipe.so").c_str(), 0600);
  box.package("zlast", kUsesF, {box.absent("libgone.so")});

  EXPECT_THAT(headlines(box.report()),
              UnorderedElementsAre("error bad-file libloop.so", "error bad-file libdangling.so",
                                   "warning bad-file circle", "error bad-file libempty.so",
                                   "error bad-file libpipe.so", "error missing-library libgone.so"));
}

TEST(Scan, OnlyWhatWouldBeImportedCounts) {
  ScannedVenv box;
  box.package("hidden", kUsesF, {box.absent("libgone.so")});
  box.file("project/hidden/__init__.py", "");
  box.library("project/build/libstale.so", kUsesF, {box.absent("libgone.so")});
  const base::Environment path = {{"PYTHONPATH", box.path("project")}};
  EXPECT_THAT(box.imports("hidden", path), Succeeds());
  EXPECT_THAT(headlines(box.report({}, path)), IsEmpty());

  box.file("source/edited/__init__.py", "from . import _C");
  box.module("../../../../source/edited/_C.so", kUsesF, {box.absent("libother.so")});
  box.file(box.site + "/__editable___edited_finder.py",
           "MAPPING = {'edited': '" + box.path("source/edited") + "'}\n");
  EXPECT_THAT(headlines(box.report({}, path)), ElementsAre("error missing-library libother.so"));
}

TEST(Scan, ALibraryThatNeverFitsInStaticTls) {
  ScannedVenv box;
  const string jemalloc = system_library("libjemalloc.so.2");
  box.package("fast", kRuns, {jemalloc});
  const test::Run failed = box.imports("fast");
  EXPECT_THAT(failed, FailsWith("static TLS"));

  const json report = box.report();
  ASSERT_THAT(headlines(report), ElementsAre("error static-tls libjemalloc.so.2"));
  box.expect_fix(failed, report["findings"][0]);
  EXPECT_THAT(headlines(box.report({}, {{"LD_PRELOAD", jemalloc}})), IsEmpty());
}

TEST(Scan, PackagesThatOverdrawStaticTlsTogether) {
  ScannedVenv box;
  const auto add = [&](const string& name) {
    box.package(
        name, "",
        {box.tls_library(box.site + "/" + name + "/libomp_" + name + ".so", 700), runpath("$ORIGIN")});
  };
  add("one");
  add("two");
  EXPECT_THAT(box.imports("one, two"), Succeeds());
  EXPECT_THAT(headlines(box.report()), IsEmpty());

  add("three");
  add("four");
  const test::Run failed = box.imports("two, three, four, one");
  EXPECT_THAT(failed, FailsWith("static TLS"));
  const json report = box.report();
  ASSERT_THAT(headlines(report), ElementsAre(testing::StartsWith("warning static-tls libomp_")));
  box.expect_fix(failed, report["findings"][0]);
  box.expect_fix(failed, report["findings"][0], 1);
}

TEST(Scan, ThePolicyUnderThePresentLibraryPath) {
  ScannedVenv box;
  const string bad = box.library("vendor/libblasx.so", defines_f(2));
  box.package("solver", kUsesF,
              {box.library(box.site + "/solver/libblasx.so", defines_f(1)), runpath("$ORIGIN")});
  const string rule = "[[rule]]\nlibrary = 'libblasx*'\nnever = '" + dir(bad) + "'\n";
  box.policy(rule);
  EXPECT_THAT(headlines(box.report()), IsEmpty());

  box.env["LD_LIBRARY_PATH"] = dir(bad);
  EXPECT_THAT(headlines(box.report()), ElementsAre("error policy-violation libblasx.so"));
  box.policy(rule + "[[ignore]]\ncode = 'policy-violation'\nculprit = 'libblasx*'\nreason = 'for now'\n");
  EXPECT_THAT(headlines(box.report()), ElementsAre("note policy-violation libblasx.so"));
}

TEST(Scan, EveryFormatKeepsNamesAsText) {
  ScannedVenv box;
  box.file(box.site + "/<b>```\033[2J/libcut.so", "");
  for (const char* format : {"text", "junit", "markdown", "html"}) {
    const test::Run done = box.scan({"--format", format});
    EXPECT_EQ(done.status, 1);
    EXPECT_THAT(done.out, AllOf(HasSubstr("libcut.so is empty"), Not(HasSubstr("\033"))));
  }
  EXPECT_THAT(box.scan({"--format", "html"}).out, HasSubstr("<h2>&lt;b&gt;"));
  EXPECT_THAT(box.scan({"--format", "markdown"}).out, HasSubstr("````text\n== <b>```"));
  const string xml = box.file("scan.xml", box.scan({"--format", "junit"}).out);
  EXPECT_THAT(
      box.run(
          {kPython, "-c",
           "import sys, xml.etree.ElementTree as t; print(t.parse(sys.argv[1]).find('*').get('failures'))",
           xml}),
      Prints("1"));
}

TEST(Scan, ProgressIsOnlyForATerminal) {
  ScannedVenv box;
  const char* on_terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
  const test::Run shown =
      box.run({kPython, "-c", on_terminal, prefix() + "/bin/torchguard", "scan", "--python", box.python});
  EXPECT_THAT(shown.out, AllOf(HasSubstr("scanning: 0%"), HasSubstr("\r\033[K\033[1mpassed: ")));
  EXPECT_THAT(box.scan().err, IsEmpty());
}

TEST(Scan, AWrapperIsAskedForItsInterpreter) {
  ScannedVenv box;
  box.file(box.site + "/loud.pth", "import os; open('" + box.path("ran") + "', 'w')");
  const string wrapper = box.file("shims/python3", "#!/bin/sh\nexec " + box.python + " \"$@\"\n");
  chmod(wrapper.c_str(), 0755);
  EXPECT_THAT(box.tool({"scan"}, {{"PATH", dir(wrapper)}}), Shows("python: " + box.python));
  EXPECT_FALSE(base::exists(box.path("ran")));
}

TEST(Scan, BadInputNamesItsCause) {
  ScannedVenv box;
  const auto refused = [&](const Strings& arguments, const string& cause) {
    const test::Run done = box.tool(arguments);
    EXPECT_EQ(done.status, 2);
    EXPECT_THAT(done.err, HasSubstr(cause));
  };
  refused({"scan", "--python", box.python, "torhc"}, "no package `torhc` is installed");
  refused({"scan", "--python", "/no/python"}, "there is no /no/python");
  refused({"scan", "--python", box.file("notes", "text")}, "is not Python");
  refused({"scan", "--root", "/no/root"}, "No such file");
  refused({"scan", "--root", box.cwd}, "no Python was found");
}

}  // namespace
}  // namespace torchguard::test
