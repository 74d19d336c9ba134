// Unusual hosts, which the guard must neither harm nor go quiet in.
#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

// top.so needs libdep.so, of which a stale copy comes first on the path. A rule takes the good one.
class Redirected : public Sandbox {
 public:
  Redirected() {
    good = library("good/libdep.so", defines_f(1));
    stale = library("stale/libdep.so", defines_f(2));
    top = library("top.so", kUsesF, {good});
    env["LD_LIBRARY_PATH"] = dir(stale) + ":" + dir(good);
    policy("[[rule]]\nlibrary = 'libdep.so'\nfrom = '" + dir(good) + "'\n");
  }

  string good;
  string stale;
  string top;
};

constexpr const char* kCallsRun =
    R"(int main(int c, char** v) { printf("%d\n", ((int (*)(void))dlsym(dlopen(v[1], RTLD_NOW), "run"))()); })";

}  // namespace

TEST(Hosts, ThreadSanitizer) {
  Redirected box;
  const string source = box.file("tsan.c", string("#include <dlfcn.h>\n#include <stdio.h>\n") + kCallsRun);
  ASSERT_THAT(box.run({"clang", "-fsanitize=thread", source, "-o", box.path("tsan")}), Succeeds());
  if (box.run({box.path("tsan"), box.top}).out != "2\n")
    GTEST_SKIP() << "ThreadSanitizer does not run on this kernel";
  EXPECT_THAT(box.run_guarded({box.path("tsan"), box.top}), AllOf(Prints("1"), Says("was taken from")));
}

TEST(Hosts, ValgrindFindsNothing) {
  Redirected box;
  const string bad = box.library("bad.so", "int absent(void); int run(void) { return absent(); }");
  const string prober = box.library(
      "prober.so",
      R"(static int deep(void) { char unset[4096]; return !dlsym(RTLD_DEFAULT, "f") + 0 * (long)unset; }
      int run(void) { dlopen("libdep.so", RTLD_NOW); deep(); return 7; })",
      {runpath("/nowhere")});
  Strings program = box.host({"try", bad, "open", box.top, "close", "open", prober, "call", "run"});
  program.insert(program.begin(), {"valgrind", "-q", "--error-exitcode=9"});
  ASSERT_THAT(box.run(program), Succeeds());
  EXPECT_THAT(box.run_guarded(program),
              AllOf(Succeeds(), Shows("7"), Says("was taken from"), Not(Says("=="))));
}

TEST(Hosts, ACoroutineOnASmallStackWithinAnother) {
  Redirected box;
  const string host = box.program("coroutine", R"(#include <string.h>
      #include <ucontext.h>
      static ucontext_t outer, inner; static char* name;
      static void body(void) { dlclose(dlopen(name, RTLD_NOW)); }
      int main(int c, char** v) {
        char area[1 << 18]; const size_t size = 12 << 10; size_t intact = 0; name = v[1];
        memset(area, 0x5a, sizeof area); getcontext(&inner);
        inner.uc_stack.ss_sp = area + sizeof area - size; inner.uc_stack.ss_size = size; inner.uc_link = &outer;
        makecontext(&inner, body, 0); swapcontext(&outer, &inner);
        while (area[intact] == 0x5a) ++intact;
        return intact < sizeof area - size; })",
                                  {"-Wl,-z,now"});
  ASSERT_THAT(box.run({host, box.top}), Succeeds());
  EXPECT_THAT(box.run_guarded({host, box.top}), AllOf(Succeeds(), Says("was taken from")));
}

TEST(Hosts, DlerrorDoesNotWaitForAnotherThreadsConstructor) {
  Sandbox box;
  const string waiter = box.library("waiter.so",
                                    "extern volatile int stage; __attribute__((constructor)) static void "
                                    "start(void) { for (stage = 2; stage != 3;) usleep(100); }");
  const string host = box.program("host", R"(#include <pthread.h>
      volatile int stage;
      static void* probe(void* unused) { dlopen("libabsent.so", RTLD_NOW); for (stage = 1; stage != 2;) usleep(100); puts(dlerror()); stage = 3; }
      int main(int c, char** v) { pthread_t thread; alarm(20); pthread_create(&thread, 0, probe, 0);
        while (stage != 1) usleep(100);
        dlopen(v[1], RTLD_NOW); return pthread_join(thread, 0); })",
                                  {"-rdynamic", runpath("/nowhere")});
  const test::Run run = box.unchanged({host, waiter});
  EXPECT_THAT(run, AllOf(Succeeds(), Shows("libabsent.so: cannot open")));
  EXPECT_EQ(box.finding(run, "missing-library", "libabsent.so")["severity"], "note");
}

TEST(Hosts, ASandboxThatAllowsOnlyExit) {
  Sandbox box;
  const string host = box.program("sandboxed", R"(#include <linux/filter.h>
      #include <linux/seccomp.h>
      #include <sys/prctl.h>
      #include <sys/syscall.h>
      int main(void) {
        struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL)};
        struct sock_fprog filter = {4, steps};
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 9;
        return !dlsym(RTLD_DEFAULT, "puts"); })");
  if (box.run({host}).status == 9) GTEST_SKIP() << "this kernel has no seccomp";
  EXPECT_THAT(box.run_guarded({host}), Succeeds());
}

TEST(Hosts, StandardErrorThatIsCloseOnExecOrWasNeverThere) {
  Redirected box;
  const string host = box.program("host", R"(#include <fcntl.h>
      int main(int c, char** v) { c > 2 ? creat(v[2], 0644) : fcntl(2, F_SETFD, FD_CLOEXEC); return !dlopen(v[1], RTLD_NOW); })");
  EXPECT_THAT(box.run_guarded({host, box.top}), Says("was taken from"));
  const test::Run run =
      box.run_guarded({"/bin/sh", "-c", R"(exec "$@" 2>&-)", "sh", host, box.top, box.path("data")});
  EXPECT_EQ(base::read_file(box.path("data")), "");
  EXPECT_THAT(run.records("finding"), testing::SizeIs(1));
}

TEST(Hosts, AVforkChildLeavesItsParentsLogAlone) {
  Sandbox box;
  const string host = box.program("host", R"(int main(int c, char** v) { dlopen("libm.so.6", RTLD_NOW);
      if (!vfork()) { dlsym(RTLD_NEXT, "execv"); if (c > 2) dlopen("libm.so.6", RTLD_NOW); _exit(0); }
      return !dlopen(v[1], RTLD_NOW); })");
  const string later = box.library("later.so", "");
  for (const size_t logs : {1, 2}) {
    const test::Run run = box.unchanged(logs == 1 ? Strings{host, later} : Strings{host, later, "open"});
    EXPECT_THAT(run.records("process"), testing::SizeIs(logs));
    const string parents = base::read_file(base::expand_glob(run.logs + "/*.jsonl").at(0)).value_or("");
    EXPECT_THAT(parents, AllOf(HasSubstr(later), HasSubstr(R"({"type":"exit")")));
  }
}

TEST(Hosts, ThreadsThatOpenAndCloseRedirectedLibrariesAlwaysGetTheRightCopy) {
  Redirected box;
  const string other = box.library("other.so", kUsesF, {box.good});
  const string source = R"(#include <pthread.h>
      static void* churn(void* name) { for (int i = 0; i < 1500; ++i) { void* handle = dlopen(name, RTLD_NOW);
        if (!handle || ((int (*)(void))dlsym(handle, "run"))() != 1) _exit(1);
        dlclose(handle); } }
      int main(int c, char** v) { pthread_t threads[3];
        for (int i = 0; i < 3; ++i) pthread_create(&threads[i], 0, churn, v[1 + i % 2]);
        for (int i = 0; i < 3; ++i) pthread_join(threads[i], 0);
        return dlopen("libdep.so", RTLD_NOW | RTLD_NOLOAD) ? 2 : 0; })";
  // By path, and by bare names that only the caller's RUNPATH finds.
  for (const Strings& program :
       {Strings{box.program("plain", source), box.top, other},
        Strings{box.program("bare", source, {runpath(box.root)}), "top.so", "other.so"}}) {
    EXPECT_EQ(box.run(program).status, 1);
    const test::Run run = box.run_guarded(program);
    EXPECT_THAT(run, Succeeds());
    EXPECT_EQ(run.object_named("libdep.so")["path"], box.good);
  }
}

TEST(Hosts, EveryShortLivedLibraryOfEveryThreadIsLogged) {
  Sandbox box;
  const string bytes = base::read_file(box.library("seed.so", "")).value_or("");
  for (int i = 0; i < 400; ++i) box.file(box.cwd + "/k" + std::to_string(i) + ".so", bytes);
  const string host = box.program("host", R"(#include <pthread.h>
      static void* work(void* first) { char name[32];
        for (long i = (long)first; i < 400; i += 4) { sprintf(name, "./k%ld.so", i); dlclose(dlopen(name, RTLD_NOW)); } }
      int main(void) { pthread_t threads[4];
        for (long i = 0; i < 4; ++i) pthread_create(&threads[i], 0, work, (void*)i);
        for (int i = 0; i < 4; ++i) pthread_join(threads[i], 0); })");
  const std::vector<json> objects = box.unchanged({host}).records("object");
  EXPECT_EQ(std::count_if(objects.begin(), objects.end(),
                          [](const json& object) { return object.contains("opened"); }),
            400);
}

TEST(Hosts, EveryTunableIsLogged) {
  Sandbox box;
  const string tunables = "glibc.malloc.check=0:glibc.rtld.optional_static_tls=8192";
  const test::Run run = box.run_guarded(box.host({"open", "libm.so.6"}), {{"GLIBC_TUNABLES", tunables}});
  EXPECT_EQ(run.records("process").at(0)["environment"]["GLIBC_TUNABLES"], tunables);
}

TEST(Limits, PastThemDecisionsAndFailuresAreStillPrintedAndLogged) {
  Redirected box;
  const string bad = box.library("bad.so", "int absent(void); int run(void) { return absent(); }");
  const string host = box.program("jit", R"(int main(int c, char** v) { char name[64];
      for (int i = 0; i < 31000; ++i) { sprintf(name, "absent%d", i); dlopen(name, RTLD_NOW | RTLD_NOLOAD); }
      dlopen(v[1], RTLD_NOW); dlopen(v[2], RTLD_NOW); return 1; })");
  const test::Run run = box.run_guarded({host, box.top, bad});
  EXPECT_THAT(run, AllOf(Says("was taken from"), Says("[undefined-symbol]")));
  EXPECT_THAT(run.records("limit"), testing::SizeIs(1));
  EXPECT_THAT(box.tool({"check", run.logs}), AllOf(Not(Succeeds()), Says("did not fit the guard's limits")));
}

TEST(Limits, AReportHoldsAnyNumberOfEvents) {
  Sandbox box;
  const string bytes =
      base::read_file(box.library("seed.so", "int absent(void); int run(void) { return absent(); }"))
          .value_or("");
  Strings steps;
  for (int i = 0; i < 70; ++i)
    steps.insert(steps.end(), {"try", box.file("bad" + std::to_string(i) + ".so", bytes)});
  steps.insert(steps.end(), {"exit", "1"});
  EXPECT_THAT(box.run_guarded(box.host(steps)).records("finding"), testing::SizeIs(70));
}

TEST(Limits, RepeatsOfALoadedLibraryStillBalance) {
  Redirected box;
  const string host = box.program("host", R"(int main(int c, char** v) { void* handle;
      for (int i = 0; i < 50; ++i) { handle = dlopen(v[1], RTLD_NOW); if (i % 7 == 0) dlsym(handle, i % 2 ? "run" : "f"); }
      for (int i = 0; i < 50; ++i) { if (!dlopen("libdep.so", RTLD_NOW | RTLD_NOLOAD)) return 1; dlclose(dlopen("libdep.so", RTLD_NOW)); }
      for (int i = 0; i < 50; ++i) dlclose(handle);
      return dlopen(v[1], RTLD_NOW | RTLD_NOLOAD) ? 2 : 0; })");
  EXPECT_THAT(box.run({host, box.top}), Succeeds());
  EXPECT_THAT(box.run_guarded({host, box.top}), Succeeds());
}

TEST(FoundPolicy, CannotStallAProgramWithPatterns) {
  Sandbox box;
  for (const char* name : {"a", "b", "c", "d"}) box.link(box.cwd + "/loop/" + name, ".");
  string patterns;
  for (int i = 0; i < 500; ++i) patterns += "'loop/*/*/*/*/*/*/*/*/*/*/*/*/*/*/x" + std::to_string(i) + "', ";
  box.policy("preload = [" + patterns + "]\n[[rule]]\nlibrary = 'libm.so*'\nnever = [" + patterns + "]\n");
  EXPECT_THAT(box.run_guarded(box.host({"try", "libm.so.6"})),
              AllOf(Says("limit of 10,000 file operations"), Shows("refused by torchguard")));
}

TEST(FoundPolicy, PreloadsOnlyThePathThatWasChecked) {
  Sandbox box;
  const string outside = box.library("outside/libx.so", "");
  box.link(box.cwd + "/x.so", outside);
  box.policy("preload = '/proc/self/cwd/x.so'");
  EXPECT_THAT(box.tool({"env"}), AllOf(Shows(outside), Not(Shows("/proc/self"))));
}

}  // namespace torchguard::test
