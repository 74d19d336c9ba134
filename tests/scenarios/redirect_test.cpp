// The built-in torch preset.
#include "tests/support/sandbox.hpp"

namespace torchguard::test {

TEST(Redirect, StaleLibc10OnLibraryPathIsPassedOver) {
  Sandbox box;
  const string torch = box.torch();
  const string stale = box.stale_c10();
  EXPECT_THAT(box.run(box.import_torch()), FailsWith("undefined symbol"));
  const test::Run run = box.run_guarded(box.import_torch());
  EXPECT_THAT(run, AllOf(Prints("1"), Says("note[redirected]")));
  box.finding(run, "redirected", stale);
  EXPECT_EQ(run.object_named("libc10.so")["path"], torch + "/lib/libc10.so");
  EXPECT_EQ(run.object_named("libc10.so")["found_by"], "policy");
}

TEST(Redirect, NoCodeOfSeveralWrongCopiesRuns) {
  Sandbox box;
  box.torch();
  const string noisy = "__attribute__((constructor)) static void start(void) { puts(\"stale\"); }";
  const string stale = box.stale_c10(defines_c10(2) + noisy);
  box.library(dir(stale) + "/libtorch_cpu.so", uses_c10() + noisy, {stale});
  EXPECT_THAT(box.run(box.import_torch()), Prints("stale\nstale\n2"));
  EXPECT_THAT(box.run_guarded(box.import_torch()), Prints("1"));
}

TEST(Redirect, AdapterLoadedBeforeTorch) {
  Sandbox box;
  const string torch = box.torch(rpath);
  const string adapter = box.library(box.site + "/torch_npu/lib/libc10_npu.so", uses_c10(),
                                     {torch + "/lib/libc10.so", runpath("$ORIGIN")});
  box.stale_c10();
  const Strings program = box.host({"open", adapter, "call", "run", "open", torch + "/_C.so", "call", "run"});
  EXPECT_THAT(box.run(program), FailsWith("libc10_npu.so: undefined symbol"));
  EXPECT_THAT(box.run_guarded(program), Prints("1\n1"));
}

TEST(Redirect, InheritedRpathSurvives) {
  Sandbox box;
  const string cpu = box.torch() + "/lib/libtorch_cpu.so";
  box.library(box.site + "/ext/deps/libplugin.so", "");
  const string middle = box.library(box.site + "/ext/deps/libmiddle.so",
                                    R"(int late(void) { return !!dlopen("libplugin.so", RTLD_NOW); })",
                                    {box.library(box.site + "/ext/deps/libleaf.so", "")});
  const string root =
      box.library(box.site + "/ext/ext.so", "int late(void); int run(void) { return late(); }",
                  {middle, cpu, rpath("$ORIGIN/deps:$ORIGIN/../torch/lib")});
  box.stale_c10();
  EXPECT_THAT(box.run(box.calls(root)), FailsWith("undefined symbol"));
  EXPECT_THAT(box.run_guarded(box.calls(root)), Prints("1"));
}

TEST(Redirect, CondaAndDebianLinksOutOfThePackageCountAsTorchs) {
  Sandbox box;
  const string c10 = box.library("env/lib/libc10.so.1.13", defines_c10(1));
  box.link(box.site + "/torch/lib/libc10.so", c10);
  box.file(box.site + "/torch/__init__.py", "");
  box.library(box.site + "/torch/_C.so", uses_c10(), {c10, runpath(dir(c10))});
  EXPECT_THAT(box.unchanged(box.import_torch()), Prints("1"));
  box.env["LD_LIBRARY_PATH"] = dir(box.library("old/libc10.so.1.13", ""));
  EXPECT_THAT(box.run(box.import_torch()), FailsWith("undefined symbol"));
  const test::Run run = box.run_guarded(box.import_torch());
  EXPECT_THAT(run, Prints("1"));
  EXPECT_EQ(run.object_named("libc10.so.1.13")["path"], c10);
}

TEST(Redirect, PinWhoseSonameIsNotTheNeededName) {
  Sandbox box;
  box.library(box.torch() + "/lib/libc10.so", defines_c10(1), {"-Wl,-soname,libc10.so.2"});
  box.stale_c10(defines_c10(2) + "__attribute__((constructor)) static void start(void) { puts(\"stale\"); }");
  EXPECT_THAT(box.run(box.import_torch()), Prints("stale\n2"));
  EXPECT_THAT(box.run_guarded(box.import_torch()), Prints("1"));
}

TEST(Redirect, BareNameDlopenAfterTorchAndDlmopen) {
  Sandbox box;
  const string torch = box.torch();
  box.library(torch + "/lib/libtorch_extra.so", "int run(void) { return 1; }");
  box.library(dir(box.stale_c10(defines_c10(2))) + "/libtorch_extra.so", "int run(void) { return 2; }");
  const Strings late = box.host({"open", torch + "/_C.so", "open", "libtorch_extra.so", "call", "run"});
  EXPECT_THAT(box.run(late), Prints("2"));
  EXPECT_THAT(box.run_guarded(late), Prints("1"));
  const Strings apart = {box.program("apart", R"(int main(int argc, char** argv) {
      printf("%d\n", ((int (*)(void))dlsym(dlmopen(LM_ID_NEWLM, argv[1], RTLD_NOW), "run"))()); })"),
                         torch + "/_C.so"};
  box.env["LD_LIBRARY_PATH"] +=
      ":" + dir(base::split(box.run(box.host({"maps"})).out, "\n").at(0));  // for its libc
  EXPECT_THAT(box.run(apart), Prints("2"));
  EXPECT_THAT(box.run_guarded(apart), Prints("1"));
}

TEST(Redirect, DlcloseUnloadsEverythingAndLeavesNoFiles) {
  Sandbox box;
  const string torch = box.torch();
  box.env["TMPDIR"] = dir(box.file("tmp/keep", ""));
  const Strings program =
      box.host({"open", torch + "/_C.so", "close", "maps", "open", torch + "/_C.so", "call", "run"});
  const test::Run clean = box.run(program);
  box.stale_c10();
  EXPECT_THAT(box.run(program), FailsWith("undefined symbol"));
  EXPECT_EQ(box.run_guarded(program).out, clean.out);
  EXPECT_THAT(base::list_directory(box.path("tmp")), ElementsAre("keep"));
}

TEST(Redirect, OddCharactersInTheInstallPath) {
  Sandbox box;
  box.site = box.path("a b:c [昇腾]/site-packages");
  box.torch();
  box.stale_c10();
  EXPECT_THAT(box.run(box.import_torch()), FailsWith("undefined symbol"));
  EXPECT_THAT(box.run_guarded(box.import_torch()), Prints("1"));
}

TEST(Redirect, ABundledCopyIsLeftAlone) {
  Sandbox box;
  box.torch();
  const string own = box.library(box.site + "/other/libs/libc10.so", defines_c10(9));
  const string user = box.library(box.site + "/other/ext.so", uses_c10(), {own, rpath("$ORIGIN/libs")});
  EXPECT_THAT(box.unchanged(box.calls(user)), Prints("9"));
  // It then answers for torch too, and a preset can only say so.
  const test::Run both =
      box.run_guarded(box.host({"open", user, "open", box.site + "/torch/_C.so", "call", "run"}));
  EXPECT_THAT(both, AllOf(Prints("9"), Says("warning[wrong-library]")));
  box.finding(both, "wrong-library", own);
}

TEST(Modes, WarnChangesNoLoadAndItsFixFixes) {
  Sandbox box;
  box.torch();
  const string stale = box.stale_c10();
  const test::Run run = box.run_guarded(box.import_torch(), {{"TORCHGUARD_MODE", "warn"}});
  EXPECT_THAT(run, AllOf(FailsWith("undefined symbol"), Says("error[wrong-library]"), Not(Says("warning["))));
  box.expect_fix(run, box.finding(run, "wrong-library", stale));
  box.expect_fix(run, box.finding(run, "wrong-library", stale), 1);
}

TEST(Modes, TorchIsFoundThroughTheInterpreterOrNamed) {
  Sandbox box;
  const string torch = box.torch();
  const string user = box.library("far/a/b/c/d/e/f/ext.so", uses_c10(), {torch + "/lib/libc10.so"});
  box.stale_c10(defines_c10(2));
  const Strings python = {kPython, "-c", "import ctypes; print(ctypes.CDLL('" + user + "').run())"};
  EXPECT_THAT(box.run(python), Prints("2"));
  EXPECT_THAT(box.run_guarded(python), Prints("1"));
  EXPECT_THAT(box.unchanged(box.calls(user)),
              Prints("2"));  // no interpreter, so no torch: its rules are idle
  EXPECT_THAT(box.run_guarded(box.calls(user), {{"TORCHGUARD_TORCH", torch}}), Prints("1"));
}

}  // namespace torchguard::test
