// The libraries that a program links. scripts/matrix runs the `Start` tests on other loaders too.
#include <sys/stat.h>

#include "tests/support/sandbox.hpp"
#include "trace/handover.hpp"

namespace torchguard::test {
namespace {

constexpr const char* kPrintsF = R"(int f(void); int main(void) { printf("%d\n", f()); })";

// A program that links libcore.so, whose copy in stale/ comes first and is forbidden.
struct StaleStart : Sandbox {
  explicit StaleStart(const string& stale_source = defines_f(2), const Strings& flags = {})
      : good(library("good/libcore.so", defines_f(1), flags)),
        stale(library("stale/libcore.so", stale_source)),
        app(program("bin/app", kPrintsF, {library("link/libcore.so", defines_f(0))})) {
    env["LD_LIBRARY_PATH"] = dir(stale) + ":" + dir(good);
    env["TORCHGUARD_POLICY"] = policy("[[rule]]\nlibrary = 'libcore.so'\nnever = '" + dir(stale) + "'\n");
  }

  string script(const string& body) {
    string wrapper = file("bin/wrapper", "#!/bin/sh\n" + body + "\n");
    chmod(wrapper.c_str(), 0755);
    return wrapper;
  }

  string good, stale, app;
};

// As LibTorch is unpacked, with a stale libc10.so on the path. Returns a program that links it.
string libtorch_program(Sandbox& box) {
  const string c10 = box.library("libtorch/lib/libc10.so", defines_c10(1));
  const string cpu = box.library("libtorch/lib/libtorch_cpu.so", uses_c10(), {c10, runpath("$ORIGIN")});
  box.stale_c10(defines_c10(2));
  return box.program("app", R"(int run(void); int main(void) { printf("%d\n", run()); })",
                     {cpu, runpath(dir(cpu))});
}

}  // namespace

TEST(Start, AStaleCopyIsPassedOverAndTheDecisionIsLogged) {
  StaleStart box("int unrelated;");
  EXPECT_THAT(box.run({box.app}), FailsWith("undefined symbol"));
  const test::Run run = box.launch({box.app});
  EXPECT_THAT(run, AllOf(Prints("1"), Says("note[redirected]")));
  const json decision = run.records("decision").at(0);
  EXPECT_EQ(decision["action"], "redirected");
  EXPECT_EQ(decision["found"], box.stale);
  EXPECT_EQ(decision["found_by"], "ld_library_path");
  EXPECT_EQ(decision["chosen"], box.good);
  EXPECT_EQ(run.object_named("libcore.so")["step"], "policy");
  EXPECT_EQ(run.records("process").at(0)["environment"]["LD_PRELOAD"], shim());
  EXPECT_THAT(box.alarms(run), IsEmpty());
}

TEST(Start, ADeepCopyOnAnRpathIsPassedOverAndNoStubIsLeft) {
  StaleStart box;
  box.env["TMPDIR"] = dir(box.file("tmp/keep", ""));
  const string engine = box.library("good/libengine.so", kUsesF, {box.good, rpath(dir(box.stale))});
  const string app = box.program("deep", R"(int run(void); int main(void) { printf("%d\n", run()); })",
                                 {engine, "-Wl,--allow-shlib-undefined"});
  box.env["LD_LIBRARY_PATH"] = dir(box.good);
  EXPECT_THAT(box.run({app}), Prints("2"));
  const test::Run run = box.launch({app});
  EXPECT_THAT(run, Prints("1"));
  EXPECT_THAT(base::list_directory(box.path("tmp")), ElementsAre("keep"));
  for (const json& object : run.records("object")) EXPECT_THAT(object["path"], Not(HasSubstr("stub")));
}

TEST(Start, APinWhoseSonameIsNotTheNeededName) {
  StaleStart box(
      "int f(void) { return 2; } __attribute__((constructor)) static void start(void) { puts(\"stale\"); }",
      {"-Wl,-soname,libcore.so.2"});
  EXPECT_THAT(box.run({box.app}), Prints("stale\n2"));
  EXPECT_THAT(box.launch({box.app}), Prints("1"));
}

TEST(Start, EvenTheFirstConstructorSeesNoPin) {
  StaleStart box;
  const string first = box.library("good/libfirst.so", R"(
      __attribute__((constructor)) static void start(int argc, char** argv, char** entries) {
        for (; *entries != NULL; ++entries) if (strstr(*entries, "libcore") != NULL) puts(*entries); })",
                                   {"-include", "string.h", "-Wl,-z,initfirst"});
  const string app =
      box.program("shows", R"(int f(void); int main(void) { printf("%d %s\n", f(), getenv("LD_PRELOAD")); })",
                  {box.good, first});
  EXPECT_THAT(box.launch({app}), Prints("1 " + shim()));
}

TEST(Start, WithNoBreachOrUnderWarnOnlyTheShimIsPreloaded) {
  StaleStart box;
  const test::Run warned = box.launch({box.app}, {{"TORCHGUARD_MODE", "warn"}});
  EXPECT_THAT(warned, AllOf(Prints("2"), Says("libcore.so")));
  EXPECT_EQ(warned.records("decision").at(0)["action"], "allowed");
  box.env["LD_LIBRARY_PATH"] = dir(box.good);
  const test::Run clean = box.launch({box.app}, {{"LD_DEBUG", "files"}});
  EXPECT_THAT(clean, AllOf(Prints("1"), Says("file=libcore.so [0];  needed by")));
  EXPECT_THAT(clean.records("decision"), IsEmpty());
}

TEST(Start, APlainPreloadReportsTheBreach) {
  StaleStart box;
  const test::Run run = box.run_guarded({box.app});
  EXPECT_THAT(run, AllOf(Prints("2"), Says("error[policy-violation]"), Says("It was not redirected"),
                         Says("torchguard run --policy " + box.env["TORCHGUARD_POLICY"] + " -- " + box.app)));
  EXPECT_EQ(run.records("exit").at(0)["status"], 0);
}

TEST(Start, AProgramThatNoRuleConcernsWritesNoLog) {
  StaleStart box;
  const string other = box.program("other", "int main(void) { return 0; }");
  // Nor does a preload count, which every child would have.
  const test::Run run = box.run_guarded({other}, {{"LD_PRELOAD", box.stale}});
  EXPECT_THAT(run, AllOf(Succeeds(), IsSilent()));
  EXPECT_THAT(run.records(), IsEmpty());
  EXPECT_THAT(box.launch({other}).records("process"), testing::SizeIs(1));
}

TEST(Start, WithNoAllowedCopyTheProgramStartsAndTheBreachIsReported) {
  StaleStart box;
  box.env["LD_LIBRARY_PATH"] = dir(box.stale);
  EXPECT_THAT(box.launch({box.app}),
              AllOf(Prints("2"), Says("error[policy-violation]"), Not(Says("start it with"))));
}

TEST(StartUp, ThePresetKeepsALibTorchTogether) {
  Sandbox box;
  const string app = libtorch_program(box);
  EXPECT_THAT(box.run({app}), Prints("2"));
  const test::Run fixed = box.launch({app});
  EXPECT_THAT(fixed, Prints("1"));
  EXPECT_THAT(box.tool({"check", "--strict", fixed.logs}), Succeeds());
  const test::Run plain = box.run_guarded({app});
  EXPECT_THAT(plain, AllOf(Prints("2"), Says("warning[wrong-library]"), Says("torchguard run -- " + app)));
  EXPECT_THAT(box.tool({"check", plain.logs}), AllOf(Not(Succeeds()), Shows("aicpu_kernels/libc10.so")));
}

TEST(StartUp, ThePresetRespectsAWholeOtherTorchAndAPreload) {
  Sandbox box;
  const string app = libtorch_program(box);
  const string stale = box.path("usr/lib64/aicpu_kernels/libc10.so");
  EXPECT_THAT(box.launch({app}, {{"LD_PRELOAD", stale}}), AllOf(Prints("2"), Says("no findings")));
  box.library("build/lib/libtorch_cpu.so", uses_c10(), {box.library("build/lib/libc10.so", defines_c10(3))});
  EXPECT_THAT(box.launch({app}, {{"LD_LIBRARY_PATH", box.path("build/lib")}}),
              AllOf(Prints("3"), Says("no findings")));
}

TEST(StartUp, InASharedDirectoryThePresetReplacesOnlyACopyThatWouldFail) {
  Sandbox box;
  const string cpu = box.library("dist/lib/libtorch_cpu.so", uses_c10(),
                                 {box.library("dist/lib/libc10.so", defines_c10(1)), runpath("$ORIGIN")});
  const string app =
      box.program("dist/bin/app", R"(int run(void); int main(void) { printf("%d\n", run()); })",
                  {cpu, runpath("$ORIGIN/../lib")});
  box.stale_c10();
  EXPECT_THAT(box.run({app}), FailsWith("undefined symbol"));
  EXPECT_THAT(box.launch({app}), Prints("1"));
  box.stale_c10(defines_c10(2));
  EXPECT_THAT(box.launch({app}), AllOf(Prints("2"), Says("no findings")));
}

TEST(StartUp, ARuleSuppliesAMissingLibrary) {
  StaleStart box;
  box.env["LD_LIBRARY_PATH"] = "";
  box.policy("[[rule]]\nlibrary = 'libcore.so'\nfrom = '" + dir(box.good) + "'\nwhen = 'missing'\n");
  EXPECT_THAT(box.run({box.app}), FailsWith("cannot open shared object file"));
  EXPECT_THAT(box.launch({box.app}), Prints("1"));
}

TEST(StartUp, APolicyThatWasOnlyFoundSuppliesNothingFromItsOwnTree) {
  StaleStart box;
  box.env.erase("TORCHGUARD_POLICY");
  box.env["LD_LIBRARY_PATH"] = "";
  box.policy("[[rule]]\nlibrary = 'libcore.so'\nfrom = 'lib'\n");
  box.library(box.cwd + "/lib/libcore.so", defines_f(3));
  EXPECT_THAT(box.launch({box.app}), FailsWith("to trust the policy, name it"));
}

TEST(StartUp, WhatFailsBehindARedirectIsNotBlamedOnTheCopyThatWasKeptOut) {
  StaleStart box("int unrelated;");
  const string gone = box.library("gone/libgone.so", "");
  box.library(box.good, defines_f(1), {gone});
  EXPECT_THAT(box.launch({box.app}),
              AllOf(FailsWith("error[missing-library]"), Says("libgone.so"), Not(Says("[wrong-library]"))));
}

TEST(StartUp, ASpaceInThePinsPath) {
  StaleStart box;
  const string good = box.library("my app/lib/libcore.so", defines_f(1));
  const string app = box.program("my app/bin/app", kPrintsF, {good});
  box.env["LD_LIBRARY_PATH"] = dir(box.stale) + ":" + dir(good);
  EXPECT_THAT(box.launch({app}), Prints("1"));
  EXPECT_THAT(box.launch({box.app}), AllOf(Prints("2"), Says("LD_PRELOAD cannot hold a path with a space"),
                                           Not(Says("start it with"))));
}

TEST(StartUp, BehindAWrapperItIsJudgedAndNotRedirected) {
  StaleStart box;
  const test::Run run = box.launch({box.script("sed s/a/b/ /dev/null; exec " + box.app)});
  EXPECT_THAT(run, AllOf(Prints("2"), Says("It was not redirected")));
  ASSERT_THAT(run.records("process"), testing::SizeIs(1));
  EXPECT_EQ(run.records("process")[0]["program"], box.app);
  box.env["LD_LIBRARY_PATH"] = "";
  EXPECT_THAT(box.launch({box.path("bin/wrapper")}),
              FailsWith("torchguard doctor -- " + box.path("bin/wrapper")));
}

TEST(StartUp, ASandboxedCommandStillEndsAsItWould) {
  Sandbox box;
  const string app = box.program("app", R"(#include <linux/filter.h>
      #include <linux/seccomp.h>
      #include <sys/prctl.h>
      #include <sys/syscall.h>
      int main(void) {
        struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 0, 1),
                                     BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW), BPF_STMT(BPF_RET, SECCOMP_RET_KILL)};
        struct sock_fprog filter = {4, code};
        return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) ? 1 : 7; })");
  ASSERT_EQ(box.run({app}).status, 7);
  const test::Run run = box.launch({app});
  EXPECT_EQ(run.status, 7);
  EXPECT_EQ(run.records("exit").at(0)["status"], 7);
}

TEST(StartUp, APolicyIsStillFoundWhereTheCommandHasMoved) {
  StaleStart box;
  box.env.erase("TORCHGUARD_POLICY");
  const string policy_directory = std::exchange(box.cwd, box.root);
  const string moves = box.program("moves", R"(int main(int argc, char** argv) { chdir(argv[1]);
      printf("%d\n", ((int (*)(void))dlsym(dlopen("libcore.so", RTLD_NOW), "f"))()); })");
  EXPECT_THAT(box.launch({moves, box.root}), Prints("2"));
  EXPECT_THAT(box.launch({moves, policy_directory}), Prints("1"));
}

TEST(StartUp, DoctorSavesARuleForJustThisProgram) {
  StaleStart box("int unrelated;");
  box.env.erase("TORCHGUARD_POLICY");
  box.cwd = dir(box.app);
  EXPECT_THAT(box.launch({box.app}), FailsWith("error[wrong-library]"));
  EXPECT_THAT(box.tool({"doctor", "--save", "--policy", "team.toml", "--", "./app"}, {{"PATH", "/absent"}}),
              Succeeds());
  EXPECT_THAT(base::read_file(box.path("bin/team.toml")).value_or(""),
              HasSubstr("for = \"${POLICY_DIR}/app\""));
  EXPECT_THAT(box.tool({"run", "--policy", "team.toml", "--", "./app"}), Prints("1"));
}

TEST(StartUp, AnEnabledPythonIsRedirectedAndItsChildrenAreNot) {
  Sandbox box;
  ASSERT_THAT(box.run({kPython, "-m", "venv", "--without-pip", box.path("env")}), Succeeds());
  ASSERT_THAT(box.tool({"enable", "--python", box.path("env")}), Succeeds());
  const string stale = box.file("stale/libz.so.1", base::read_file(system_library("libz.so.1")).value_or(""));
  box.env["LD_LIBRARY_PATH"] = dir(stale);
  box.env["TMPDIR"] = dir(box.file("tmp/keep", ""));
  const Strings python = {box.path("env/bin/python"), "-c",
                          "import os; print('stale' in open('/proc/self/maps').read(), flush=True); "
                          "os.system('env | grep -e PRELOAD -e ^_TORCHGUARD')"};
  EXPECT_THAT(box.run(python), Prints("True"));
  box.file("env/etc/torchguard.toml",
           "version = 1\n[[rule]]\nlibrary = 'libz.so.1'\nnever = '" + dir(stale) + "'\n");
  EXPECT_THAT(box.run(python), AllOf(Prints("False"), Says("note[redirected]")));
  if (!kToolIsStatic) GTEST_SKIP() << "the rest needs a tool that does not link libz.so.1 itself";
  EXPECT_THAT(box.launch(python), AllOf(Shows("False\n"), Not(Says("the guard is off"))));
  EXPECT_THAT(base::list_directory(box.path("tmp")), ElementsAre("keep"));
}

TEST(Handover, AnyBytesSurviveAndADamagedOneIsHarmless) {
  const trace::Handover sent{
      {"/tmp/3:a"},
      {{.name = "lib\n:.so", .found_by = trace::Step::rpath, .chosen = "/\xff", .reason = "0:"}}};
  const string text = sent.encoded();
  EXPECT_EQ(trace::Handover::in({{trace::kHandoverVariable, text}}).encoded(), text);
  EXPECT_EQ(trace::Handover::in({{trace::kHandoverVariable, text}}).pins(),
            (loader::Pins{{"lib\n:.so", "/\xff"}}));
  for (const char* damaged : {"9:a", "-1:", ":", "99999999999999999999:", "x"})
    EXPECT_THAT(trace::Handover::in({{trace::kHandoverVariable, damaged}}).stubs, IsEmpty());
}

}  // namespace torchguard::test
