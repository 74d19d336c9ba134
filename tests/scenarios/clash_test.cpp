// `symbol-clash`: takeovers, allocators and shared globals, and when they are no alarm.
#include <dlfcn.h>

#include "tests/support/doctor_report.hpp"

namespace torchguard::test {

// A global BLAS answers for the one that a package bundles, and crashes on its arguments.
class Clash : public testing::Test {
 protected:
  Sandbox box;
  string blas = box.library(box.site + "/solver/libblas.so", "int gemm(int* n) { return *n; }");
  string own = box.library(box.site + "/tensors/libown.so", "int gemm(long n) { return n; }");
  string user = box.library(box.site + "/tensors/libuser.so",
                            "int gemm(long); int run(void) { return gemm(7) + 1; }", {own, rpath("$ORIGIN")});
  Strings program = box.host({"global", blas, "open", user, "call", "run"});
};

TEST_F(Clash, BothScopesAreProvedAndEachFixesAsPrinted) {
  const json report = doctor_report(box, program);
  ASSERT_THAT(headlines(report), ElementsAre("error symbol-clash libblas.so"));
  const json finding = report["findings"][0];
  EXPECT_THAT(finding.dump(),
              AllOf(HasSubstr("libown.so"), HasSubstr("gemm"), HasSubstr("when host opened")));
  ASSERT_EQ(finding["fixes"].size(), 2);
  for (const json& fix : finding["fixes"]) {
    EXPECT_EQ(fix["verified"], true);
    box.policy(fix["policy"]);
    EXPECT_THAT(box.run_guarded(program), Prints("8"));
  }
}

TEST_F(Clash, FromTheLogAloneItIsAWarningAndDoctorIsNamed) {
  program.insert(program.begin(), {"run", "--"});
  EXPECT_THAT(box.tool(program), AllOf(Says("warning[symbol-clash]"), Says("torchguard doctor -- ")));
}

TEST_F(Clash, ATakeoverAloneIsListedAndIsNoAlarm) {
  const test::Run run = box.run_guarded(box.host({"global", blas, "open", user, "exit", "1"}));
  EXPECT_THAT(run, IsSilent());
  EXPECT_THAT(box.alarms(run), IsEmpty());
  EXPECT_THAT(box.tool({"symbols", "--takeovers", run.logs}), AllOf(Shows("libblas.so"), Shows("libown.so")));
  EXPECT_THAT(box.tool({"why", "gemm", run.logs}), Shows("takeover"));
}

TEST_F(Clash, ACrashElsewhereIsNotBlamedOnIt) {
  const string bug = box.library("libbug.so", "int run(void) { return *(volatile int*)8; }");
  EXPECT_THAT(
      headlines(doctor_report(box, box.host({"global", blas, "open", user, "open", bug, "call", "run"}))),
      ElementsAre("error crash libbug.so"));
}

// As Qt's core calls into its GUI library, which also answers for a helper of ICU's.
TEST_F(Clash, ACallbackIntoTheProviderIsNoCrossing) {
  const string core = box.library(box.site + "/tensors/libcore.so",
                                  "int gemm(long); int each(int (*f)(void)) { return f() + gemm(7); }",
                                  {own, rpath("$ORIGIN")});
  const string gui =
      box.library(box.site + "/tensors/libgui.so",
                  "int gemm(long n) { return n; } int each(int (*)(void));\n"
                  "int paint(void) { return *(volatile int*)8; } int run(void) { return each(paint) + 1; }",
                  {core, rpath("$ORIGIN")});
  EXPECT_THAT(headlines(doctor_report(box, box.host({"open", gui, "call", "run"}))),
              AllOf(testing::Contains("error crash libgui.so"),
                    Not(testing::Contains(HasSubstr("error symbol-clash")))));
}

TEST_F(Clash, ATailCallInTheProviderStillIsACrossing) {
  const string both =
      box.library(box.site + "/tensors/libboth.so",
                  "__attribute__((noinline)) static int kernel(volatile int* n) { return *n; }\n"
                  "int gemm(int* n) { return kernel(n); }",
                  {"-O2", user, rpath("$ORIGIN")});
  EXPECT_THAT(headlines(doctor_report(box, box.host({"open", both, "call", "run"}))),
              ElementsAre("error symbol-clash libboth.so"));
}

TEST_F(Clash, ALibraryThatRepeatsAHelperOfItsOwnDependencyIsNoSuspect) {
  const string base =
      box.library("libbase.so", "int xerbla(void) { return 0; } int run(void) { return *(volatile int*)8; }");
  const string lapack =
      box.library("liblapack.so", "int xerbla(void) { return 0; } int solve(void) { return xerbla(); }",
                  {base, rpath("$ORIGIN")});
  const string app = box.library("libapp.so", "", {base, lapack, rpath("$ORIGIN")});
  EXPECT_THAT(headlines(doctor_report(box, box.host({"open", app, "call", "run"}))),
              ElementsAre("error crash libbase.so"));
}

// As torch's wheel carries some of libstdc++'s std::filesystem.
TEST_F(Clash, ACopyOfARuntimesFunctionIsASuspectOnlyOnTheStack) {
  const string wheel = box.library("libwheel.so",
                                   "int own_bug(void) { return *(volatile int*)8; }\n"
                                   "int __cxa_get_globals(void) { return *(volatile int*)8; }");
  const string caller = box.library(
      "libcaller.so", "int __cxa_get_globals(void); int run(void) { return __cxa_get_globals() + 1; }",
      {"-lstdc++"});
  const string app = box.library("libapp.so", "", {wheel, caller, rpath("$ORIGIN")});
  EXPECT_THAT(headlines(doctor_report(box, box.host({"open", app, "call", "own_bug"}))),
              ElementsAre("error crash libwheel.so"));
  EXPECT_THAT(headlines(doctor_report(box, box.host({"open", app, "call", "run"}))),
              ElementsAre("error symbol-clash libwheel.so"));
}

TEST_F(Clash, TheOtherImportOrderIsReallyTried) {
  box.file(box.site + "/solver/__init__.py",
           "import ctypes; ctypes.CDLL('" + blas + "', ctypes.RTLD_GLOBAL)");
  box.file(box.site + "/tensors/__init__.py", "import ctypes; run = ctypes.CDLL('" + user + "').run");
  const json report =
      doctor_report(box, {kPython, "-X", "faulthandler", "-c", "import solver, tensors; tensors.run()"});
  ASSERT_THAT(headlines(report), ElementsAre("error symbol-clash libblas.so"));
  const json last = report["findings"][0]["fixes"].back();
  EXPECT_EQ(last["text"], "import tensors before solver");
  EXPECT_EQ(last["verified"], true);
}

TEST(Allocators, ADeepBoundPluginFreesWhatJemallocGave) {
  Sandbox box;
  const string plugin = box.library("libplugin.so",
                                    "char* strdup(const char*); char* volatile text = \"a\";\n"
                                    "int run(void) { free(strdup(text)); return 1; }");
  const Strings program = box.host({"with", std::to_string(RTLD_NOW | RTLD_DEEPBIND), plugin, "call", "run"});
  EXPECT_THAT(box.run(program), Succeeds());
  box.env["LD_PRELOAD"] = system_library("libjemalloc.so.2");
  const json report = doctor_report(box, program);
  ASSERT_THAT(headlines(report), ElementsAre("error symbol-clash libplugin.so"));
  EXPECT_THAT(report["findings"][0].dump(), HasSubstr("RTLD_DEEPBIND"));
  EXPECT_EQ(report["findings"][0]["fixes"][0]["verified"], true);
}

TEST(Allocators, TcmallocArrivesLate) {
  Sandbox box;
  const string tcmalloc = system_library("libtcmalloc_minimal.so.4");
  const string early =
      box.library("libearly.so", "//c++\nextern \"C\" int* make() { return new int(1); }", {"-lstdc++"});
  const string late = box.library(
      "liblate.so", "//c++\nextern \"C\" int* make(); extern \"C\" int run() { delete make(); return 1; }",
      {tcmalloc, early, rpath("$ORIGIN"), "-lstdc++", "-fno-sized-deallocation"});
  const json report = doctor_report(box, box.host({"open", early, "open", late, "call", "run"}));
  ASSERT_THAT(headlines(report), ElementsAre("error symbol-clash libtcmalloc_minimal.so.4"));
  EXPECT_THAT(report["cure"][0], HasSubstr("LD_PRELOAD"));
}

TEST(Allocators, IsolatingBesideAPreloadedOneGetsAWarning) {
  Sandbox box;
  box.policy("[[rule]]\nlibrary = 'libplain.so'\nscope = 'isolated'\n");
  const Strings program = box.host({"open", box.library("libplain.so", "")});
  EXPECT_THAT(box.run_guarded(program), Not(Says("warning[")));
  EXPECT_THAT(box.run_guarded(program, {{"LD_PRELOAD", system_library("libjemalloc.so.2")}}),
              AllOf(Succeeds(), Says("warning[symbol-clash]"), Says("libjemalloc")));
}

TEST(SharedGlobals, TwoLibrariesDestroyOneAtExit) {
  Sandbox box;
  const string source =
      "//c++\nstruct Table { void* rows = malloc(64); ~Table() { free(rows); } }; Table registry;";
  const json report = doctor_report(box, box.host({"global", box.library("liba.so", source, {"-lstdc++"}),
                                                   "open", box.library("libb.so", source, {"-lstdc++"})}));
  ASSERT_THAT(headlines(report), ElementsAre("error symbol-clash liba.so"));
  EXPECT_THAT(report["findings"][0].dump(), AllOf(HasSubstr("both destroy it"), HasSubstr("registry")));
}

// As MKL's layers and torch's own libraries share theirs.
TEST(SharedGlobals, AnotherBugAtExitIsNotBlamedOnThem) {
  Sandbox box;
  const auto findings_for = [&](const string& shared, const string& bug) {
    const string app = box.library("libapp.so", bug,
                                   {box.library("liba.so", shared, {"-lstdc++"}),
                                    box.library("libb.so", shared, {"-lstdc++"}), rpath("$ORIGIN")});
    return headlines(doctor_report(box, box.host({"open", app, "call", "run"})));
  };
  EXPECT_THAT(
      findings_for(
          "void* hook; void* get(void) { return hook; }",
          "int __cxa_atexit(void*, long, void*); int run(void) { return __cxa_atexit(free, 4096, 0); }"),
      ElementsAre(HasSubstr("error crash")));
  EXPECT_THAT(
      findings_for("//c++\nstruct Status { volatile int code = 0; ~Status() { code = 1; } }; Status success;",
                   "void end(void) { *(volatile int*)8 = 0; } int run(void) { return atexit(end); }"),
      ElementsAre("error crash libapp.so"));
}

// As gflags does when a flag is defined twice.
TEST(SharedGlobals, AConstructorThatExitsHasDestroyedNothing) {
  Sandbox box;
  const string source =
      "int flags; void add_flag(void) { if (flags++) exit(1); }\n"
      "__attribute__((constructor)) static void start(void) { add_flag(); flags += 1; }";
  const json report = doctor_report(
      box, box.host({"global", box.library("liba.so", source), "open", box.library("libb.so", source)}));
  ASSERT_THAT(headlines(report), testing::Contains("error symbol-clash liba.so"));
  EXPECT_THAT(report["findings"][0]["summary"], HasSubstr("answers for 2 symbols of libb.so"));
}

TEST(SharedGlobals, AUniqueSymbolJoinsTwoLocalLibraries) {
  Sandbox box;
  const string first = box.library("libfirst.so", "//c++\ninline long facet = 8; long* used = &facet;");
  const string runtime = box.library(
      "libruntime.so",
      "//c++\nstatic int one = 1; inline int* facet = &one; extern \"C\" int f() { return *facet; }");
  const string user = box.library("libuser.so", kUsesF, {runtime, rpath("$ORIGIN")});
  const json report = doctor_report(box, box.host({"open", first, "open", user, "call", "run"}));
  ASSERT_THAT(headlines(report), ElementsAre("error symbol-clash libfirst.so"));
  EXPECT_THAT(report["findings"][0]["summary"], HasSubstr("1 unique symbol of libruntime.so"));
  EXPECT_THAT(report["cure"][0], HasSubstr("libruntime.so"));
}

}  // namespace torchguard::test
