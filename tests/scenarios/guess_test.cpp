// Before torch is loaded, which torch will be is a guess.
#include "installs/interpreter.hpp"
#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

// An adapter that needs libc10.so, in the site-packages of a torch whose copy answers 1.
class Adapter : public Sandbox {
 public:
  Strings program(const Strings& flags = {}) {
    Strings all = {torch() + "/lib/libc10.so"};
    all.insert(all.end(), flags.begin(), flags.end());
    return calls(library(site + "/adapter/libadapter.so", uses_c10(), all));
  }
};

}  // namespace

TEST(Guess, MovesALoadAwayFromAnAicpuCopy) {
  Adapter box;
  const Strings program = box.program();
  box.stale_c10();
  box.library("usr/lib64/aicpu_kernels/libtorch_cpu.so", "");
  EXPECT_THAT(box.run(program), FailsWith("undefined symbol"));
  EXPECT_THAT(box.run_guarded(program), Prints("1"));
}

TEST(Guess, LeavesTheCopyOfAnotherTorchOrLibtorch) {
  Adapter box;
  const Strings program = box.program();
  box.library("prefix/lib/libtorch_cpu.so", "");
  for (const string place : {"checkout/torch/lib", "libtorch/lib", "prefix/lib"}) {
    const test::Run run =
        box.unchanged(program, {{"LD_LIBRARY_PATH", dir(box.library(place + "/libc10.so", defines_c10(2)))}});
    EXPECT_THAT(run, Prints("2"));
    EXPECT_THAT(box.tool({"check", run.logs}), Succeeds());
  }
}

TEST(Guess, PrefersWhatTheRequestersRunpathNames) {
  Adapter box;
  const string own = dir(box.library("own/libc10.so", defines_c10(2)));
  const Strings program = box.program({runpath(own)});
  EXPECT_THAT(box.unchanged(program), Prints("2"));
  EXPECT_THAT(box.unchanged(program, {{"LD_LIBRARY_PATH", own}}), Prints("2"));
  box.stale_c10();
  EXPECT_THAT(box.run_guarded(program), Prints("2"));
}

TEST(Guess, TakesNothingFromADirectoryThatOthersCanWrite) {
  Adapter box;
  const Strings program = box.program();
  box.stale_c10(defines_c10(2));
  chmod((box.site + "/torch/lib").c_str(), 0777);
  EXPECT_THAT(box.unchanged(program), Prints("2"));
}

TEST(Presets, SupplyNothingThatOthersCanWrite) {
  Sandbox box;
  const string runtime = box.library("bisheng/lib/libflang.so", defines_f(1));
  const Strings program = box.calls(box.library("user.so", kUsesF, {runtime}));
  box.policy("presets = 'kunpeng'");
  box.env["BISHENG_HOME"] = box.path("bisheng");
  EXPECT_THAT(box.run_guarded(program), Prints("1"));
  chmod(dir(runtime).c_str(), 0777);
  EXPECT_THAT(box.run_guarded(program),
              FailsWith("was not used, because others can write to " + dir(runtime)));
}

TEST(Interpreter, FollowsPythonsOwnOrderAndOptions) {
  Sandbox box;
  const string python = box.file("usr/bin/python3.13", "");
  const string user =
      dir(box.file("base/lib/python3.13/site-packages/a.pth", "# comment\nimport sys\n/checkout\n"));
  box.file("base/lib/python3.13t/site-packages/x", "");
  const string rpm = dir(box.file("usr/lib64/python3.13/site-packages/x", ""));
  const string pip = dir(box.file("usr/local/lib64/python3.13/site-packages/x", ""));
  const auto path = [&](const char* flags) {
    return installs::inspect_interpreter(
               python, {{"PYTHONPATH", "/first"}, {"PYTHONUSERBASE", box.path("base")}}, "", flags)
        .import_path();
  };
  EXPECT_THAT(path(""), ElementsAre("/first", user, "/checkout", pip, rpm));
  EXPECT_THAT(path("us"), ElementsAre("/first", pip, rpm));
  EXPECT_THAT(path("I"), ElementsAre(pip, rpm));
}

}  // namespace torchguard::test
