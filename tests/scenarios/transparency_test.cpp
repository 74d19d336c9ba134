// A healthy program does the same with and without the guard.
#include "tests/support/sandbox.hpp"

namespace torchguard::test {

TEST(Transparency, BareNameUsesTheCallersRunpath) {
  Sandbox box;
  box.library("pkg/private/libplugin.so", "");
  const string caller =
      box.library("pkg/libcaller.so", R"(int run(void) { return !!dlopen("libplugin.so", RTLD_NOW); })",
                  {runpath("$ORIGIN/private")});
  const test::Run run = box.unchanged(box.calls(caller));
  EXPECT_THAT(run, Prints("1"));
  EXPECT_EQ(run.object_named("libplugin.so")["found_by"], "runpath");
  EXPECT_EQ(run.records("result").back()["inferred"], true);
}

TEST(Transparency, BareNameInheritsRpathAndExpandsOrigin) {
  Sandbox box;
  box.library("pkg/deps/libplugin.so", "");
  box.library("pkg/deps/libother.so", "");
  const string middle = box.library(
      "pkg/deps/libmiddle.so",
      R"(int run(void) { return !!dlopen("libplugin.so", RTLD_NOW) + !!dlopen("$ORIGIN/libother.so", RTLD_NOW); })");
  EXPECT_THAT(box.unchanged(box.calls(box.library("pkg/libroot.so", "", {middle, rpath("$ORIGIN/deps")}))),
              Prints("2"));
}

TEST(Transparency, NextAndDefaultKeepTheCallersScope) {
  Sandbox box;
  const string inner = box.library("libinner.so", defines_f(7) + "int only_here;");
  const string outer = box.library("libouter.so", defines_f(1) + R"(
      int run(void) { int (*next)(void) = dlsym(RTLD_NEXT, "f"); return next() * 10 + !!dlsym(RTLD_DEFAULT, "only_here"); })",
                                   {inner, runpath("$ORIGIN")});
  const test::Run run = box.unchanged(box.calls(outer));
  EXPECT_THAT(run, Prints("71"));
  const json last = run.records("lookup").back();
  EXPECT_EQ(last["provider"], run.object_named("libinner.so")["id"]);
  EXPECT_EQ(last["inferred"], true);
}

TEST(Transparency, DlerrorAndErrnoAreUnchanged) {
  Sandbox box;
  const string good = box.library("libgood.so", defines_f(1));
  const string source = R"(
      #include <errno.h>
      #define SHOW(call) { errno = 77; int ok = !!(call); printf("%d %d ", ok, errno); const char* text = dlerror(); \
                           printf("%d %s ", errno, text ? text : "-"); printf("%d\n", !dlerror()); }
      int main(int argc, char** argv) {
        void* good = dlopen(argv[1], RTLD_NOW); Lmid_t space;
        SHOW(dlopen("libabsent.so.9", RTLD_NOW)) SHOW(dlopen("/absent/lib.so", RTLD_NOW)) SHOW(dlopen(argv[1], 0))
        SHOW(dlopen(argv[0], RTLD_NOLOAD | RTLD_NOW)) SHOW(dlopen(NULL, RTLD_NOW)) SHOW(dlsym(good, "f")) SHOW(dlsym(good, "absent"))
        SHOW(dlsym(RTLD_DEFAULT, "absent")) SHOW(dlsym(RTLD_NEXT, "absent")) SHOW(dlvsym(good, "puts", "NO_SUCH"))
        SHOW((dlopen("/absent/lib.so", RTLD_NOW), dlsym(good, "f")))
        SHOW((dlopen("libabsent.so.9", RTLD_NOW), dlinfo(good, RTLD_DI_LMID, &space)))
        SHOW(dlclose(good))
      })";
  for (const Strings& flags : {Strings(), Strings{runpath("/nowhere")}}) {  // plain calls, then jumps
    EXPECT_THAT(box.unchanged({box.program("probe", source, flags), good}),
                AllOf(Succeeds(), Shows("libabsent.so.9: cannot open")));
  }
}

TEST(Transparency, PendingErrorsArePerThread) {
  Sandbox box;
  EXPECT_THAT(box.unchanged({box.program("probe", R"(
      #include <pthread.h>
      void* other(void* unused) { printf("%d\n", !dlerror()); dlopen("/absent/b.so", RTLD_NOW); puts(dlerror()); return 0; }
      int main(void) { pthread_t t; dlopen("/absent/a.so", RTLD_NOW); pthread_create(&t, 0, other, 0); pthread_join(t, 0); puts(dlerror()); })")}),
              Shows("/absent/a.so"));
}

TEST(Transparency, AnIfuncResolverRunsOncePerLookup) {
  Sandbox box;
  const string library = box.library("libpick.so", R"(
      static int picks; static int chosen(void) { return picks; }
      static void* pick(void) { ++picks; return chosen; } int run(void) __attribute__((ifunc("pick")));)");
  EXPECT_THAT(box.unchanged(box.calls(library)), Prints("1"));
}

TEST(Transparency, SignalDispositionsAreLeftAsTheHostAndConstructorsSetThem) {
  Sandbox box;
  const string library = box.library("libhandler.so",
                                     "static void on(int s) {} __attribute__((constructor)) static void "
                                     "start(void) { signal(SIGBUS, on); }");
  EXPECT_THAT(box.unchanged({box.program("probe", R"(
      int main(int argc, char** argv) {
        signal(SIGFPE, SIG_IGN); dlopen(argv[1], RTLD_NOW);
        for (int s = 1; s < 32; ++s) { struct sigaction a; sigaction(s, 0, &a); printf("%d", a.sa_handler == SIG_DFL ? 0 : a.sa_handler == SIG_IGN ? 1 : 2); }
      })"),
                             library}),
              Shows("00000021"));
}

TEST(Transparency, DlmopenGetsItsOwnNamespaceAndIsLogged) {
  Sandbox box;
  const string library = box.library("libcount.so", "int run(void) { static int n; return ++n; }");
  const test::Run run = box.unchanged({box.program("probe", R"(
      int call(void* handle) { return ((int (*)(void))dlsym(handle, "run"))(); }
      int main(int argc, char** argv) {
        void* base = dlopen(argv[1], RTLD_NOW); void* other = dlmopen(LM_ID_NEWLM, argv[1], RTLD_NOW);
        call(base); printf("%d", call(base)); printf("%d\n", call(other)); return dlclose(other);
      })"),
                                       library});
  EXPECT_THAT(run, Prints("21"));
  const std::vector<json> objects = run.records("object");
  EXPECT_EQ(std::count_if(objects.begin(), objects.end(),
                          [&](const json& object) { return object["path"] == library; }),
            2);
}

TEST(Transparency, ObjectsLoadedBehindTheHooksAreRecordedAtTheNextOne) {
  Sandbox box;
  const string hidden = box.library("libhidden.so", "");
  const string deep =
      box.library("libdeep.so", "int run(void) { return !!dlopen(\"" + hidden + "\", RTLD_NOW); }", {"-ldl"});
  const test::Run run = box.unchanged({box.program("probe", R"(
      int main(int argc, char** argv) { return ((int (*)(void))dlsym(dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND), "run"))() - 1; })"),
                                       deep});
  EXPECT_EQ(run.object_named("libhidden.so")["bypassed"], true);
}

TEST(Transparency, FailedProbesOfAHealthyProgramAreOnlyNotes) {
  Sandbox box;
  box.torch();
  const test::Run run =
      box.unchanged(box.host({"try", "libabsent.so.9.19", "open", box.site + "/torch/_C.so"}));
  EXPECT_THAT(box.alarms(run), IsEmpty());
  EXPECT_EQ(box.finding(run, "missing-library", "libabsent.so.9.19")["severity"], "note");
}

TEST(Shim, NeedsOnlyGlibcAndExportsOnlyTheHooksItsLockAndItsLog) {
  Sandbox box;
  const string dynamic = box.run({"readelf", "-dW", shim()}).out;
  for (const string& line : base::split(dynamic, "\n")) {
    EXPECT_THAT(line, testing::AnyOf(Not(HasSubstr("NEEDED")), HasSubstr("[libc.so"), HasSubstr("[libdl.so"),
                                     HasSubstr("[ld-linux")));
  }
  EXPECT_THAT(dynamic, AllOf(HasSubstr("NEEDED"), Not(HasSubstr("PATH)"))));
  EXPECT_EQ(box.run({"nm", "-Dj", "--defined-only", shim()}).out,
            "dlclose\ndlerror\ndlmopen\ndlopen\ndlsym\ndlvsym\ntorchguard_locked\ntorchguard_log_path\n");
}

TEST(Shim, UnrelatedProgramsLeaveNoTraceAndTorchLeavesALog) {
  Sandbox box;
  const test::Run run =
      box.run({"sh", "-c", "ls / >/dev/null; python3 -c 'import ssl, sqlite3'"}, {{"LD_PRELOAD", shim()}});
  EXPECT_THAT(run, AllOf(Succeeds(), IsSilent()));
  EXPECT_FALSE(base::exists(box.path("home")));
  box.torch();
  EXPECT_THAT(box.run(box.import_torch(), {{"LD_PRELOAD", shim()}}), AllOf(Prints("1"), IsSilent()));
  EXPECT_THAT(box.tool({"libs"}), Shows("libc10.so => " + box.site + "/torch/lib/libc10.so  [RUNPATH]"));
}

TEST(Shim, LogIsPrivateJsonLinesWithoutSecrets) {
  Sandbox box;
  box.torch();
  const test::Run run = box.run_guarded(
      box.host({"open", box.site + "/torch/_C.so", "call", "run", "close", "--token=in_argv"}),
      {{"HF_TOKEN", "in_env"}});
  const string log = base::expand_glob(run.logs + "/*.jsonl").at(0);
  EXPECT_THAT(base::read_file(log).value_or(""),
              AllOf(HasSubstr("release_resources"), Not(HasSubstr("in_env")), Not(HasSubstr("in_argv"))));
  EXPECT_EQ(box.run({"stat", "-c%a", log}).out, "600\n");
  EXPECT_EQ(run.records().front()["format"], 1);
  EXPECT_EQ(run.records("close").at(0)["unloaded"].size(), 3);
  EXPECT_EQ(run.records().back()["status"], 0);
}

TEST(Shim, VerbosityAndModeVariables) {
  Sandbox box;
  box.torch();
  EXPECT_THAT(box.run_guarded(box.import_torch(), {{"TORCHGUARD_VERBOSITY", "trace"}}),
              AllOf(Says("libc10.so => "), Says("dlsym run => ")));
  EXPECT_THAT(box.run_guarded(box.import_torch(), {{"TORCHGUARD_MODE", "enfroce"}}),
              AllOf(Prints("1"), Says("TORCHGUARD_MODE=enfroce is ignored")));
  const string stale = box.stale_c10();
  const test::Run quiet = box.run_guarded(box.import_torch(), {{"TORCHGUARD_VERBOSITY", "quiet"}});
  EXPECT_THAT(quiet, AllOf(Prints("1"), IsSilent()));
  box.finding(quiet, "redirected", stale);
  const test::Run off = box.run_guarded(box.import_torch(), {{"TORCHGUARD_MODE", "off"}});
  EXPECT_THAT(off, AllOf(FailsWith("undefined symbol"), IsSilent()));
  EXPECT_THAT(off.records(), IsEmpty());
}

TEST(Shim, TwoCopiesActAsOne) {
  Sandbox box;
  box.torch();
  box.stale_c10();
  const string copy = box.file("copy/libtorchguard.so", base::read_file(shim()).value_or(""));
  const test::Run run = box.run_guarded(box.import_torch(), {{"LD_PRELOAD", shim() + ":" + copy}});
  EXPECT_THAT(run, Prints("1"));
  EXPECT_EQ(run.records("process").size(), 1);
}

TEST(Transparency, AThreadIsStillItselfAfterTheToolHasRun) {
  Sandbox box;
  box.policy("[[rule]]\nlibrary = 'libbanned.so'\nnever = '/'\n");
  const string program = box.program("app", R"(
      #include <pthread.h>
      pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
      int main(int argc, char** argv) {
        const pid_t pid = getpid();
        pthread_mutex_lock(&lock);
        dlopen(argv[1], RTLD_NOW);
        printf("%d %d\n", pthread_mutex_unlock(&lock), getpid() == pid); })");
  EXPECT_THAT(box.run_guarded({program, box.library("libbanned.so", "")}),
              AllOf(Prints("0 1"), Says("error[policy-violation]")));
}

}  // namespace torchguard::test
