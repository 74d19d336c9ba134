// Faults that no failed dlopen shows, other than symbol clashes.
#include "tests/support/doctor_report.hpp"

namespace torchguard::test {

TEST(FailedLookup, CtypesFellBackOnAVariantThatLacksTheSymbol) {
  Sandbox box;
  const string cpu = box.library(box.site + "/quant/libquant_cpu.so", "");
  box.library(box.site + "/quant/libquant_gpu.so", "void quantize(void) {}");
  const json report =
      doctor_report(box, {kPython, "-c", "import ctypes; ctypes.CDLL('" + cpu + "').quantize"});
  ASSERT_THAT(headlines(report), ElementsAre("error failed-lookup libquant_cpu.so"));
  EXPECT_THAT(report["findings"][0].dump(), AllOf(HasSubstr("libquant_gpu.so"), HasSubstr("why it chose")));
}

TEST(FailedLookup, AnAscendOperatorIsOffItsPath) {
  Sandbox box;
  box.env["ASCEND_OPP_PATH"] = box.path("opp");
  box.env["LD_LIBRARY_PATH"] = dir(box.library("cann/libopapi.so", ""));
  box.library("opp/vendors/mine/op_api/lib/libcust_opapi.so", "void aclnnFancy(void) {}");
  const Strings program = {box.program("adapter", R"(int main(void) {
      char path[999] = "libopapi.so", *custom = getenv("ASCEND_CUSTOM_OPP_PATH");
      if (custom) sprintf(path, "%s/op_api/lib/libcust_opapi.so", custom);
      return !dlsym(dlopen(path, RTLD_NOW), "aclnnFancy"); })")};
  EXPECT_EQ(box.run(program).status, 1);
  const test::Run run = box.run_guarded(program);
  EXPECT_THAT(run, Says("error[failed-lookup]"));
  box.expect_fix(run, box.finding(run, "failed-lookup", box.path("cann/libopapi.so")));
}

TEST(FailedLookup, AProbeIsNoAlarmIfTheProgramWentOnOrFailedOfItsOwnBug) {
  Sandbox box;
  const string probe =
      "import ctypes; c = ctypes.CDLL('" + box.library("libx.so", defines_f(1)) + "'); hasattr(c, 'newer'); ";
  EXPECT_THAT(box.alarms(box.run_guarded({kPython, "-c", probe + "c.f(); 1 / 0"})), IsEmpty());
  const test::Run doctor = box.tool({"doctor", "--", kPython, "-c", probe + "1 / 0"});
  EXPECT_THAT(doctor, AllOf(Shows("not the loader's"), Not(Shows("failed-lookup"))));
}

TEST(FailedLookup, AProbeThatEndsInAbortIsAnError) {
  Sandbox box;
  const string program =
      box.program("app", R"(int main(void) { if (!dlopen("libpart.so.9", RTLD_NOW)) abort(); })");
  EXPECT_THAT(box.tool({"run", "--", program}), Says("error[missing-library]"));
}

TEST(Crash, IsSeenBeforeMainInMidRunAndAtExit) {
  Sandbox box;
  for (const string when : {"constructor", "used", "destructor"}) {
    const string library =
        box.library("libbug.so", "__attribute__((" + when + ")) int run(void) { return *(volatile int*)8; }");
    const string call = when == "used" ? "run()" : "0";
    const json report =
        doctor_report(box, {box.program("app", "int run(void); int main(void) { return " + call + "; }",
                                        {library, rpath(box.root)})});
    ASSERT_THAT(headlines(report), ElementsAre("error crash libbug.so")) << when;
    EXPECT_THAT(report["findings"][0]["stack"][0], HasSubstr("run"));
  }
}

TEST(Crash, OfAGrandchildIsSeenWithAndWithoutPtrace) {
  Sandbox box;
  const string library = box.library("libbug.so", "int run(void) { return *(volatile int*)8; }");
  const Strings program = {"/bin/sh", "-c", base::join(box.calls(library), " ") + " || exit 3"};
  for (const Strings& options : {Strings(), Strings{"--no-ptrace"}})
    EXPECT_THAT(headlines(doctor_report(box, program, options)), ElementsAre("error crash libbug.so"));
}

// The many mappings make a capture take as long as one of a real stack does.
TEST(Crash, OfAllThreadsAtOnceKeepsItsStack) {
  Sandbox box;
  const string library = box.library("libbug.so", R"(#include <pthread.h>
      #include <sys/mman.h>
      static pthread_barrier_t start;
      void* work(void* unused) { pthread_barrier_wait(&start); return *(void* volatile*)8; }
      int run(void) {
        for (int i = 0; i < 5000; i++) mmap(0, 4096, i % 2, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        pthread_t thread;
        pthread_barrier_init(&start, 0, 8);
        for (int i = 0; i < 8; i++) pthread_create(&thread, 0, work, 0);
        return pthread_join(thread, 0);
      })",
                                     {"-pthread"});
  for (int round = 0; round < 4; ++round) {
    for (const Strings& options : {Strings(), Strings{"--no-ptrace"}})
      EXPECT_THAT(headlines(doctor_report(box, box.calls(library), options)),
                  ElementsAre("error crash libbug.so"));
  }
}

TEST(Crash, AConstructorThatLeftNoFrameIsNotTakenForAnOlderLibrarys) {
  Sandbox box;
  const string registry = box.library("libregistry.so", "void add(void) { abort(); }");
  const string plugin =
      box.library("libplugin.so", "void add(void); __attribute__((constructor)) void start(void) { add(); }",
                  {"-O2", registry, rpath("$ORIGIN")});
  EXPECT_THAT(headlines(doctor_report(box, box.host({"open", registry, "open", plugin}))),
              ElementsAre("error crash-in-load libplugin.so"));
}

TEST(Crash, AnInstructionThatTheCpuLacksIsToldFromATrap) {
  Sandbox box;
  const auto text_for = [&](const string& x86_64, const string& aarch64) {
    const string code = base::contains(system_library(""), "x86_64") ? x86_64 : aarch64;
    const string library = box.library("libfast.so", "int run(void) { __asm__(\"" + code + "\"); }");
    return doctor_report(box, box.calls(library))["findings"][0].dump();
  };
  EXPECT_THAT(text_for(".byte 0x06", ".inst 0xffffffff"), HasSubstr("this CPU lacks"));
  EXPECT_THAT(text_for("ud2", "udf 0"), HasSubstr("not at fault"));
}

TEST(Crash, ASignalThatTheProgramHandlesIsNone) {
  Sandbox box;
  const string program = box.program(
      "app",
      "void on(int s) { _exit(0); } int main(void) { signal(SIGSEGV, on); return *(volatile int*)8; }");
  EXPECT_THAT(box.tool({"doctor", "--", program}), AllOf(Succeeds(), Shows("Healthy")));
}

TEST(Children, OneThatTheLoaderWouldNotStartIsExplained) {
  Sandbox box;
  const string good = box.library("system/libffi.so.8", defines_f(0));
  const string child =
      box.program("git", "int f(void); int main(void) { return f(); }", {good, runpath(dir(good))});
  box.env["LD_LIBRARY_PATH"] = dir(box.library("conda/lib/libffi.so.8", ""));
  const Strings program = {kPython, "-c", "import subprocess; subprocess.check_call('" + child + "')"};
  for (const Strings& options : {Strings(), Strings{"--no-ptrace"}}) {
    const json report = doctor_report(box, program, options);
    ASSERT_THAT(headlines(report), ElementsAre("error wrong-library libffi.so.8"));
    EXPECT_THAT(report["cure"], Not(IsEmpty()));
  }
}

TEST(IgnoredPreload, TheFixNamesTheFileThatIsThere) {
  Sandbox box;
  const string present = box.library("lib/liballoc.so.2", "");
  const test::Run run =
      box.run_guarded(box.host({"open", "libm.so.6"}), {{"LD_PRELOAD", box.path("lib/liballoc.so")}});
  EXPECT_THAT(run, Says("cannot be preloaded"));
  const json finding = box.finding(run, "ignored-preload", box.path("lib/liballoc.so"));
  EXPECT_EQ(finding["severity"], "warning");
  EXPECT_THAT(finding["fixes"][0]["env"]["LD_PRELOAD"], HasSubstr(present));
}

TEST(TwoCopies, UnderHashedNamesAreReportedOnlyIfTheProcessFails) {
  Sandbox box;
  const Strings loads =
      box.host({"open", box.library(box.site + "/cv2.libs/libQt5Core-0a1b2c3d.so.5", ""), "open",
                box.library(box.site + "/PyQt5/libQt5Core.so.5", "int run(void) { abort(); }")});
  EXPECT_THAT(box.alarms(box.run_guarded(loads)), IsEmpty());
  Strings fails = loads;
  fails.insert(fails.end(), {"call", "run"});
  const json report = doctor_report(box, fails);
  ASSERT_THAT(headlines(report), ElementsAre("error duplicate-runtime libQt5Core-0a1b2c3d.so.5"));
  EXPECT_THAT(report["findings"][0]["fixes"][0]["text"], HasSubstr("opencv-python-headless"));
}

TEST(DoctorOfACommand, WarnsBeforehandAndKeepsItsOutputApart) {
  Sandbox box;
  const test::Run run = box.tool({"doctor", box.file("train.py", "print('epoch 1')")});
  EXPECT_THAT(run, AllOf(Succeeds(), Says("running the command"), Says("epoch 1"), Not(Shows("epoch 1"))));
}

TEST(DoctorOfACommand, ProvesNothingByOneThatWorksTheSecondTime) {
  Sandbox box;
  box.torch();
  box.stale_c10();
  const string script = "[ -e ran ] && exit; : >ran; exec " + base::join(box.import_torch(), " ");
  const test::Run run = box.tool({"doctor", "--", "/bin/sh", "-c", script});
  EXPECT_THAT(run, AllOf(Shows("error[wrong-library]"), Shows("could not show that a fix works"),
                         Not(Shows("it works"))));
}

}  // namespace torchguard::test
