// Hosts and machines that make life hard. In each case the host goes on, and mostly a stale libc10 must
// still be passed over.
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

class Survival : public testing::Test {
 protected:
  // A program whose import() loads torch and returns 1.
  Strings importer(const string& source, const Strings& flags = {}) {
    return {box.program("importer",
                        R"(
        #include <fcntl.h>
        #include <pthread.h>
        #include <sys/resource.h>
        #include <sys/wait.h>
        static int import(void) { void* h = dlopen(")" +
                            torch +
                            R"(/_C.so", RTLD_NOW); return h ? ((int (*)(void))dlsym(h, "run"))() : 0; }
        )" + source,
                        flags)};
  }

  Strings in_shell(const string& setup) {
    return {"sh", "-c", setup + "; exec " + base::join(box.import_torch(), " ")};
  }

  // A copy of the install whose tool is this script.
  base::Environment with_tool(const string& script) {
    if (!script.empty()) chmod(box.file("copy/bin/torchguard", "#!/bin/sh\n" + script).c_str(), 0755);
    return {{"LD_PRELOAD", box.file("copy/lib/libtorchguard.so", base::read_file(shim()).value_or(""))}};
  }

  bool can_mount() { return box.run({"unshare", "-rm", "true"}).status == 0; }

  Strings after_mounts(const string& mounts) {
    Strings command = in_shell(mounts + " || exit 9");
    command.insert(command.begin(), {"unshare", "-rm"});
    return command;
  }

  static ptrdiff_t lines_about_loss(const test::Run& run) {
    const Strings lines = base::split(run.err, "\n");
    return std::count_if(lines.begin(), lines.end(),
                         [](const string& line) { return base::contains(line, "log is "); });
  }

  Sandbox box;
  string torch = box.torch();
  string stale = box.stale_c10(defines_c10(2));
};

}  // namespace

TEST_F(Survival, ThreadsLoadAndUnloadWhileOthersFork) {
  for (int i = 0; i < 4; ++i) box.library("lib" + std::to_string(i) + ".so", defines_f(i));
  // glibc itself can deadlock a child that was forked in mid-load, so the host keeps dlopen and dlclose
  // apart from fork, as Python's GIL does. dlsym, and with it the guard, runs on through the forks.
  const Strings program = importer(R"(
      static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP; static volatile int done;
      static void* churn(void* n) {
        char name[32]; sprintf(name, (long)n % 2 ? "lib%ld.so" : "../lib%ld.so", (long)n);
        for (int i = 0; i < 300; ++i) {
          pthread_rwlock_rdlock(&gate); void* h = dlopen(name, RTLD_LAZY); dlopen("libabsent.so", RTLD_NOW);
          if (!h || !dlerror() || ((int (*)(void))dlsym(h, "f"))() != (long)n || dlclose(h)) exit(3);
          pthread_rwlock_unlock(&gate);
        }
        return 0;
      }
      static void* look(void* unused) { while (!done) { dlsym(RTLD_DEFAULT, "puts"); sched_yield(); } return 0; }
      int main(void) {
        pthread_t t[5]; int good = 0, status; dlopen(NULL, RTLD_NOW);
        for (long n = 0; n < 5; ++n) pthread_create(&t[n], 0, n < 4 ? churn : look, (void*)n);
        for (int i = 0; i < 40; ++i) {
          pthread_rwlock_wrlock(&gate); if (fork() == 0) { alarm(20); _exit(import()); } pthread_rwlock_unlock(&gate);
          wait(&status); good += status == 256;
        }
        for (int n = 0; n < 5; ++n) { done = n == 4; pthread_join(t[n], 0); }
        printf("%d\n", good);
      })",
                                   {runpath("$ORIGIN")});
  EXPECT_THAT(box.run(program), Prints("0"));
  const test::Run run = box.run_guarded(program);
  EXPECT_THAT(run, Prints("40"));
  EXPECT_EQ(run.records("process").size(), 41);
  EXPECT_THAT(box.alarms(run), IsEmpty());
}

TEST_F(Survival, LoadsFromConstructorsDestructorsAndExitHandlers) {
  const string loader =
      "static void load(void) { void* h = dlopen(\"" + torch +
      "/_C.so\", RTLD_NOW); printf(\"%d\", ((int (*)(void))dlsym(h, \"run\"))()); dlclose(h); }";
  const string early = box.library("libearly.so", loader + R"(
      __attribute__((constructor)) static void start(void) { load(); } __attribute__((destructor)) static void stop(void) { load(); })");
  const Strings program =
      importer(R"(static void last(void) { printf("%d", import()); } int main(void) { atexit(last); })",
               {early, runpath("$ORIGIN")});
  EXPECT_THAT(box.run(program), Shows("222"));
  EXPECT_THAT(box.run_guarded(program), AllOf(Succeeds(), Shows("111")));
}

TEST_F(Survival, AThreadWithTheSmallestStack) {
  box.policy("[[rule]]\nlibrary = [\"libx*\"]\nnever = \"/x\"\n[profile.a]\nmode = \"warn\"\n");
  const Strings program = importer(R"(
      static void* work(void* unused) { dlopen("libabsent.so", RTLD_NOW); printf("%d\n", import()); return 0; }
      int main(void) { pthread_attr_t a; pthread_t t; pthread_attr_init(&a); pthread_attr_setstacksize(&a, sysconf(_SC_THREAD_STACK_MIN));
                       pthread_create(&t, &a, work, 0); pthread_join(t, 0); })",
                                   {"-Wl,-z,now"});
  EXPECT_THAT(box.run(program), Prints("2"));
  EXPECT_THAT(box.run_guarded(program), Prints("1"));
}

TEST_F(Survival, ConstructorsThatThrowExitOrFork) {
  const string thrower = box.library("libthrow.so", "//c++\nstatic int thrown = (throw 7, 0);", {"-lstdc++"});
  const string catcher = box.program("catcher", R"(//c++
      int main(int, char** argv) {
        void* (*volatile may_throw)(const char*, int) = dlopen;
        try { may_throw(argv[1], RTLD_NOW); } catch (int n) { printf("%d", n); }
        printf("%d", !!dlopen("libm.so.6", RTLD_NOW)); printf("%d\n", signal(SIGSEGV, SIG_DFL) == SIG_DFL);
      })",
                                     {"-lstdc++"});
  EXPECT_THAT(box.unchanged({catcher, thrower}), Prints("711"));
  EXPECT_EQ(box.run_guarded(box.calls(thrower)).status, -SIGABRT);
  const string quitter =
      box.library("libexit.so", "__attribute__((constructor)) static void start(void) { exit(5); }");
  EXPECT_THAT(box.run_guarded(box.calls(quitter)),
              FailsWith("exited with status 5 in a constructor of " + quitter));
  const string forker = box.library("libfork.so",
                                    "__attribute__((constructor)) static void start(void) { if (fork()) "
                                    "wait(0); } int run(void) { return 1; }");
  EXPECT_THAT(box.alarms(box.unchanged(box.calls(forker))), IsEmpty());
}

TEST_F(Survival, AHandlerThatChainsToOursStillDiesByTheSignal) {
  const string chains = box.library("libchain.so", R"(
      static struct sigaction old; static void on(int s, siginfo_t* i, void* c) { if (old.sa_flags & SA_SIGINFO) old.sa_sigaction(s, i, c); else signal(s, SIG_DFL); }
      __attribute__((constructor)) static void start(void) { struct sigaction a = {.sa_sigaction = on, .sa_flags = SA_SIGINFO}; sigaction(SIGSEGV, &a, &old); }
      int run(void) { return *(volatile int*)0; })");
  EXPECT_EQ(box.unchanged(box.calls(chains)).status, -SIGSEGV);
}

TEST_F(Survival, BesideAllocatorsAndOtherWrappersInEitherOrder) {
  // The wrapper sets itself up on first use, inside malloc, as many do.
  const string wrapper = box.library("libwrapper.so", R"(
      void* __libc_malloc(size_t); static void* (*next)(const char*, int);
      void* malloc(size_t n) { static int busy; if (!next && !busy++) next = dlsym(RTLD_NEXT, "dlopen"); return __libc_malloc(n); }
      void* dlopen(const char* name, int flags) { free(malloc(1)); return next(name, flags); })");
  for (const string& other : {system_library("libjemalloc.so.2"), system_library("libtcmalloc_minimal.so.4"),
                              system_library("libmimalloc.so.2"), wrapper}) {
    EXPECT_THAT(box.run(box.import_torch(), {{"LD_PRELOAD", other}}),
                AllOf(Prints("2"), Not(Says("cannot be preloaded"))));
    EXPECT_THAT(box.run_guarded(box.import_torch(), {{"LD_PRELOAD", other + ":" + shim()}}), Prints("1"))
        << other;
    EXPECT_THAT(box.run_guarded(box.import_torch(), {{"LD_PRELOAD", shim() + ":" + other}}), Prints("1"))
        << other;
  }
}

TEST_F(Survival, InAHostWithAddressSanitizer) {
  const Strings program =
      importer(R"(int main(void) { printf("%d\n", import()); })", {"-fsanitize=address", "-static-libasan"});
  box.env["ASAN_OPTIONS"] = "detect_leaks=0";
  EXPECT_THAT(box.run(program), Prints("2"));
  EXPECT_THAT(box.run_guarded(program), Prints("1"));
}

TEST_F(Survival, UnderGdb) {
  const Strings program = box.import_torch();
  Strings command = {"gdb", "-batch", "-nx",   "-ex", "set environment LD_PRELOAD " + shim(),
                     "-ex", "run",    "--args"};
  command.insert(command.end(), program.begin(), program.end());
  EXPECT_THAT(box.run(command), AllOf(Shows("\n1\n"), Shows("exited normally")));
}

TEST_F(Survival, AHostThatReusesDescriptorsMovesAndClearsItsEnvironment) {
  box.policy("presets = []\n[[rule]]\nlibrary = \"libc10.so\"\nfrom = \"${TORCH}/lib\"\n");
  const test::Run run = box.run_guarded(importer(R"(int main(void) {
      for (int fd = 2; fd < 99; ++fd) close(fd);
      for (int i = 0; i < 9; ++i) open("data", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
      clearenv(); chdir("/"); printf("%d\n", import()); })"),
                                        {{"TORCHGUARD_LOG_DIR", "logs"}});
  EXPECT_THAT(run, Prints("1"));
  EXPECT_EQ(base::read_file(box.cwd + "/data"), "");
  EXPECT_THAT(box.tool({"explain", "logs"}), Shows("torchguard.toml:3"));
}

TEST_F(Survival, AHostThatChangesUser) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can change user";
  chmod(box.root.c_str(), 0755);
  const test::Run run = box.run_guarded(importer(
      R"(int main(void) { dlopen("libm.so.6", RTLD_NOW); setuid(65534); printf("%d\n", import()); })"));
  EXPECT_THAT(run, AllOf(Prints("1"), Says("[redirected]")));
  EXPECT_EQ(lines_about_loss(run), 1) << run.err;
}

TEST_F(Survival, TheToolIsInvisibleToTheHostsWait) {
  EXPECT_THAT(box.run_guarded(importer(R"(static int signals; static void on(int s) { ++signals; }
      int main(void) { signal(SIGCHLD, on); int r = import(); printf("%d %d %d\n", r, signals, wait(0)); })")),
              AllOf(Prints("1 0 -1"), Says("[redirected]")));
}

TEST_F(Survival, AFileSizeLimitRaisesNoSignal) {
  const test::Run run = box.run_guarded(in_shell("ulimit -f 2"));
  EXPECT_THAT(run, AllOf(Prints("1"), Says("[redirected]")));
  EXPECT_EQ(lines_about_loss(run), 1) << run.err;
  // With no room even for a stub, and standard error a broken pipe.
  EXPECT_EQ(box.run_guarded(importer(R"(int main(void) {
      struct rlimit none = {0, 0}; int ends[2]; setrlimit(RLIMIT_FSIZE, &none); pipe(ends); dup2(ends[1], 2); close(ends[0]); return import(); })"))
                .status,
            1);
}

TEST_F(Survival, WithOneDescriptorOrNone) {
  const test::Run run = box.run_guarded(importer(R"(int main(void) {
      struct rlimit few = {32, 32}; setrlimit(RLIMIT_NOFILE, &few); while (dup(0) >= 0) {}
      printf("%d", import()); close(9); printf("%d\n", import()); dup(0); })"));
  EXPECT_THAT(run, Prints("01"));
  EXPECT_EQ(lines_about_loss(run), 1) << run.err;
}

TEST_F(Survival, AFullDisk) {
  if (!can_mount()) GTEST_SKIP() << "mount namespaces are not allowed here";
  const string small = dir(box.file("small/x", ""));
  const test::Run run = box.run_guarded(after_mounts("mount -t tmpfs -o size=4k none " + small),
                                        {{"TORCHGUARD_LOG_DIR", small}, {"TMPDIR", small}});
  EXPECT_THAT(run, AllOf(Prints("1"), Says("[redirected]"), Says("No space left on device")));
  EXPECT_EQ(lines_about_loss(run), 1) << run.err;
}

TEST_F(Survival, AContainerWithNothingWritableAndNoHome) {
  if (!can_mount()) GTEST_SKIP() << "mount namespaces are not allowed here";
  const Strings program = after_mounts(
      "mount --rbind /tmp /tmp && mount -o remount,bind,ro /tmp && mount -t tmpfs -o ro none /dev/shm");
  const base::Environment homeless = {{"LD_PRELOAD", shim()}, {"HOME", ""}};
  EXPECT_THAT(box.run(program, homeless), AllOf(Prints("1"), Says("note[redirected]: libc10.so was taken"),
                                                Says("no log is kept"), Not(Says("load order"))));
  box.env.erase("LD_LIBRARY_PATH");
  EXPECT_THAT(box.run(program, homeless), AllOf(Prints("1"), IsSilent()));
}

TEST_F(Survival, ANoexecTemporaryDirectoryAndNoProc) {
  if (!can_mount()) GTEST_SKIP() << "mount namespaces are not allowed here";
  const string temporary = dir(box.file("tmp/x", ""));
  EXPECT_THAT(box.run_guarded(after_mounts("mount -t tmpfs -o noexec none " + temporary +
                                           " && mount -t tmpfs none /proc"),
                              {{"TMPDIR", temporary}}),
              AllOf(Prints("1"), Says("note[redirected]"), Not(Says("load order"))));
}

TEST_F(Survival, TheToolIsMissingCrashesOrHangs) {
  for (const auto& [script, said] :
       {std::pair{"", "is not installed"}, {"kill -SEGV $$", "failed"}, {"sleep 600", "did not answer"}}) {
    const test::Run run = box.run_guarded(
        box.host({"open", torch + "/_C.so", "call", "run", "try", box.tls_library("libbig.so", 4096)}),
        with_tool(script));
    EXPECT_THAT(run, AllOf(Succeeds(), Says("note[redirected]"), Says("it needs 4096 bytes"),
                           Says(string("the torchguard tool ") + said), Says("run: torchguard explain ")));
    box.finding(run, "static-tls", box.path("libbig.so"));
  }
}

TEST_F(Survival, SigkillAtRandomMomentsLeavesAReadableLog) {
  const Strings program = importer(R"(
      int main(int argc, char** argv) {
        dlopen("libm.so.6", RTLD_NOW); pid_t victim = getpid();
        if (fork() == 0) { usleep(atoi(argv[1])); _exit(kill(victim, SIGKILL)); }
        for (int i = 0;; ++i) { char name[32]; sprintf(name, "lib%d.so", i); dlopen(name, RTLD_NOW); import(); }
      })");
  for (int delay = 0; delay < 30'000; delay += 1500) {
    const test::Run run = box.run_guarded({program[0], std::to_string(delay)});
    ASSERT_EQ(run.status, -SIGKILL);
    EXPECT_THAT(box.tool({"explain", run.logs}), Shows("no exit record")) << delay;
  }
}

TEST_F(Survival, RepeatedCallsAreCountedInBoundedSpace) {
  const test::Run run = box.run_guarded(importer(R"(
      static long peak(void) { struct rusage u; getrusage(RUSAGE_SELF, &u); return u.ru_maxrss; }
      int main(void) {
        import(); long before = peak();
        for (int i = 0; i < 100000; ++i) import();
        for (int i = 0; i < 3000; ++i) { dlclose(dlopen("libz.so.1", RTLD_LAZY)); dlopen("libabsent.so", RTLD_NOW); }
        printf("%d\n", peak() - before < 2048);
      })"));
  EXPECT_THAT(run, Prints("1"));
  EXPECT_LT(run.records().size(), 150);
  int64_t repeats = 0;
  const json exit = run.records("exit").at(0);
  for (const json& repeat : exit["repeats"]) repeats += repeat["times"].get<int64_t>();
  EXPECT_GT(repeats, 200'000);
}

}  // namespace torchguard::test
