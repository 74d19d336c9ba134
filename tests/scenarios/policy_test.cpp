// Policy files, as the shim applies them.
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

string rule(const string& library, const string& key, const string& value) {
  return "[[rule]]\nlibrary = \"" + library + "\"\n" + key + " = \"" + value + "\"\n";
}

// A user of libblasx.so, with a vendor's copy that gives 1 and KML's that gives 2.
struct TwoCopies : Sandbox {
  string bad = library("vendor/old/libblasx.so", defines_f(1));
  string good = library("kml-2.5/libblasx.so", defines_f(2));
  Strings program = calls(library("app/libuser.so", kUsesF, {good}));
};

}  // namespace

TEST(Policy, FromSuppliesWhatTheSearchMisses) {
  TwoCopies box;
  EXPECT_THAT(box.run(box.program), FailsWith("libblasx.so: cannot open"));
  box.policy(rule("libblasx.so*", "from", "${env:KML:-/nowhere}/kml-*/"));
  box.cwd = dir(box.file("project/src/deep/x", ""));
  EXPECT_THAT(box.run_guarded(box.program, {{"KML", box.root}}),
              AllOf(Prints("2"), Says("as the search found none")));
  EXPECT_THAT(box.run_guarded(box.host({"open", "libblasx.so", "call", "f"}), {{"KML", box.root}}),
              Prints("2"));
  EXPECT_THAT(box.run_guarded(box.host({"shell", base::join(box.program, " ")}), {{"KML", box.root}}),
              Prints("2"));
  EXPECT_THAT(box.run_guarded(box.program), FailsWith("error[missing-library]"));
}

TEST(Policy, NeverGoesByRealPathAndTheSearchGoesOn) {
  TwoCopies box;
  box.link("innocent/libblasx.so", box.bad);
  box.env["LD_LIBRARY_PATH"] = box.path("innocent") + ":" + dir(box.good);
  EXPECT_THAT(box.run(box.program), Prints("1"));
  box.policy(rule("libblasx*", "never", "../vendor"));
  EXPECT_THAT(box.run_guarded(box.program), Prints("2"));
}

TEST(Policy, RefusalNamesLibraryRuleAndReason) {
  TwoCopies box;
  box.env["LD_LIBRARY_PATH"] = dir(box.bad);
  const string file =
      box.policy(rule("libblasx*", "never", dir(box.bad)) + "reason = \"it corrupts gradients\"\n");
  const test::Run run =
      box.run_guarded({kPython, "-c", "import ctypes; ctypes.CDLL('" + box.program[2] + "')"});
  EXPECT_THAT(run, FailsWith("OSError: libblasx.so: refused by torchguard: found " + box.bad +
                             ", but it must never come from " + dir(box.bad) + " (" + file +
                             ":2): it corrupts gradients\n"));
  EXPECT_EQ(box.finding(run, "policy-violation", box.bad)["severity"], "error");
  EXPECT_THAT(box.run_guarded(box.program, {{"TORCHGUARD_MODE", "warn"}}),
              AllOf(Prints("1"), Says("warning[policy-violation]")));
}

TEST(Policy, AStartUpLibraryIsReportedAndItsUsersAreRefused) {
  TwoCopies box;
  box.policy(rule("libblasx*", "from", dir(box.good)));
  EXPECT_THAT(box.run(box.program, {{"LD_PRELOAD", box.bad}}), Prints("1"));
  const test::Run idle = box.run_guarded(box.host({"open", "libm.so.6"}), {{"LD_PRELOAD", box.bad}});
  EXPECT_THAT(idle, AllOf(Succeeds(), Says("error[policy-violation]")));
  box.finding(idle, "policy-violation", box.bad);
  EXPECT_THAT(box.run_guarded(box.program, {{"LD_PRELOAD", box.bad}}), FailsWith("refused by torchguard"));
}

TEST(Policy, ProfilesSetTheModeAndOutrankTheFile) {
  TwoCopies box;
  box.env["LD_LIBRARY_PATH"] = dir(box.bad);
  box.policy("mode = \"warn\"\n" + rule("libblasx*", "from", dir(box.good)) +
             "[profile.ci]\nmode = \"enforce\"\n" +
             "[profile.lab]\nmode = \"enforce\"\n[[profile.lab.rule]]\nlibrary = \"libblasx*\"\nfrom = \"" +
             dir(box.bad) + "\"\n");
  EXPECT_THAT(box.run_guarded(box.program), AllOf(Prints("1"), Says("[policy-violation]")));
  EXPECT_THAT(box.run_guarded(box.program, {{"TORCHGUARD_PROFILE", "ci"}}), Prints("2"));
  EXPECT_THAT(box.run_guarded(box.program, {{"TORCHGUARD_PROFILE", "lab"}}), AllOf(Prints("1"), IsSilent()));
  EXPECT_THAT(box.run_guarded(box.program, {{"TORCHGUARD_MODE", "enforce"}}), Prints("2"));
}

TEST(Policy, RequiredAppliesToRunsThatLoadTorch) {
  TwoCopies box;
  box.torch();
  box.policy("[[rule]]\nlibrary = \"libblasx*\"\nrequired = true\nreason = \"KML must be in use\"\n");
  const test::Run without = box.run_guarded(box.import_torch());
  EXPECT_THAT(without, AllOf(Prints("1"), Says("libblasx* is required"), Says("KML must be in use")));
  EXPECT_EQ(box.tool({"check", without.logs}).status, 1);
  EXPECT_THAT(box.run_guarded(box.host({"open", box.site + "/torch/_C.so", "open", box.good, "close"})),
              IsSilent());
  EXPECT_THAT(box.run_guarded(box.host({"open", "libm.so.6"})), IsSilent());
}

TEST(Policy, AnUnusableFileRefusesTorchOnly) {
  Sandbox box;
  box.torch();
  const string file = box.policy(rule("libc10.so", "form", "${TORCH}/lib"));
  const test::Run run = box.run_guarded(box.import_torch());
  EXPECT_THAT(run,
              FailsWith("error[policy-invalid]: " + file + ":4:1: unknown key `form`; did you mean `from`?"));
  box.finding(run, "policy-invalid", file);
  EXPECT_THAT(box.run_guarded(box.import_torch(), {{"TORCHGUARD_MODE", "warn"}}),
              AllOf(Prints("1"), Says("[policy-invalid]")));
  EXPECT_THAT(box.unchanged(box.host({"open", "libm.so.6"})), Succeeds());
  EXPECT_THAT(box.run_guarded(box.import_torch(), {{"TORCHGUARD_POLICY", "absent.toml"}}),
              FailsWith("absent.toml: cannot be read"));
}

TEST(Policy, AnUnsetVariableMattersOnlyWhenItsRuleMatches) {
  TwoCopies box;
  box.torch();
  box.env["LD_LIBRARY_PATH"] = dir(box.bad);
  box.policy(rule("libblasx*", "from", "${env:KML_HOME}/lib"));
  EXPECT_THAT(box.unchanged(box.import_torch()), Prints("1"));
  EXPECT_THAT(box.run_guarded(box.program),
              AllOf(FailsWith("KML_HOME, which is not set"), Says("[policy-invalid]")));
}

TEST(Policy, TheFilesRulesOutrankThePresetsWithoutDisablingThem) {
  Sandbox box;
  box.torch();
  const string stale = box.stale_c10(defines_c10(2));
  box.policy(rule("libc10*", "from", dir(stale)));
  EXPECT_THAT(box.unchanged(box.import_torch()), Prints("2"));
  box.policy(rule("*", "never", "/nowhere"));
  EXPECT_THAT(box.run_guarded(box.import_torch()), Prints("1"));
  box.policy("presets = []\n");
  EXPECT_THAT(box.unchanged(box.import_torch()), Prints("2"));
}

TEST(Policy, PreloadIsAppliedByRunAndEnvAndMissedOtherwise) {
  Sandbox box;
  const string allocator = box.tls_library("opt/liballoc.so", 4096);
  const Strings program = box.calls(allocator);
  box.policy("preload = \"" + allocator + "\"\n");
  EXPECT_THAT(box.run_guarded(program),
              AllOf(FailsWith("static TLS"), Says("is not preloaded"), Says("torchguard run")));
  EXPECT_THAT(box.tool({"run", "--", program[0], "open", allocator, "call", "run"}),
              AllOf(Prints("1"), Says("no findings")));
  EXPECT_THAT(box.run({"sh", "-c", box.tool({"env"}).out + base::join(program, " ")}),
              AllOf(Prints("1"), IsSilent()));
  EXPECT_THAT(box.tool({"env", "--format", "dockerfile"}),
              Shows("ENV LD_PRELOAD=\"" + allocator + ":" + shim()));
}

TEST(Trust, AFoundPolicyCannotLoadCodeFromItsRepository) {
  TwoCopies box;
  box.env["LD_LIBRARY_PATH"] = dir(box.good) + ":" + box.path("project/payload");
  const string payload = box.library("project/payload/libblasx.so", defines_f(666));
  box.link("outside", dir(payload));
  box.file("project/.git/HEAD", "");
  box.cwd = dir(box.file("project/sub/x", ""));
  for (const string& body :
       {rule("libblasx.so", "from", "../payload"), rule("libblasx.so", "from", box.path("outside")),
        rule("libblasx.so", "never", dir(box.good))}) {
    const string file = box.policy(body);
    EXPECT_THAT(box.run_guarded(box.program),
                AllOf(Not(Shows("666")), Says("export TORCHGUARD_POLICY=" + file)))
        << body;
    EXPECT_THAT(box.run_guarded(box.program, {{"TORCHGUARD_POLICY", file}}), Prints("666")) << body;
  }
  box.policy("preload = \"../payload/libblasx.so\"\n");
  EXPECT_THAT(box.tool({"env"}), AllOf(Not(Shows("payload")), Says("TORCHGUARD_POLICY")));
  EXPECT_THAT(box.tool({"env", "--policy", "torchguard.toml"}), Shows("payload"));
}

TEST(Trust, TheInterpretersOwnEnvironmentInsideTheRepositoryIsAllowed) {
  TwoCopies box;
  box.library("project/.venv/lib/libblasx.so", defines_f(3));
  box.file("project/.venv/pyvenv.cfg", "home = /usr/bin\n");
  box.policy(rule("libblasx.so", "from", "${PREFIX}/lib"));
  const Strings program = {box.link("project/.venv/bin/python", kPython), "-c",
                           "import ctypes; print(ctypes.CDLL('" + box.program[2] + "').run())"};
  EXPECT_THAT(box.run(program), FailsWith("cannot open"));
  EXPECT_THAT(box.run_guarded(program), Prints("3"));
}

TEST(Trust, WhatOthersCanWriteIsNotUsed) {
  TwoCopies box;
  const string file = box.policy(rule("libblasx.so", "from", dir(box.good)));
  ASSERT_THAT(box.run_guarded(box.program), Prints("2"));
  chmod(dir(box.good).c_str(), 01777);
  EXPECT_THAT(box.run_guarded(box.program), FailsWith("others can write to " + dir(box.good)));
  chmod(dir(box.good).c_str(), 0755);
  chmod(file.c_str(), 0666);
  EXPECT_THAT(box.run_guarded(box.program), FailsWith(file + " was not used, because it is world-writable"));
  chmod(file.c_str(), 0644);
  if (chown(file.c_str(), 12345, 12345) != 0) GTEST_SKIP() << "only root can give a file to another user";
  EXPECT_THAT(box.run_guarded(box.program), FailsWith("it belongs to another user"));
  EXPECT_THAT(box.run_guarded(box.program, {{"TORCHGUARD_POLICY", file}}), Prints("2"));
}

TEST(PolicyCommands, CheckShowsTheLineAndShowExpandsVariables) {
  Sandbox box;
  const string torch = box.torch();
  const string file = box.policy("mode = \"enforse\"\n");
  const test::Run bad = box.tool({"policy", "check"});
  EXPECT_EQ(bad.status, 1);
  EXPECT_EQ(
      bad.out,
      file + ":2:8: unknown mode `enforse`; did you mean `enforce`?\n  mode = \"enforse\"\n         ^\n");
  EXPECT_EQ(box.tool({"policy", "check", "absent.toml"}).status, 2);
  box.policy(rule("libfoo*", "from", "${SITE}/foo-${ARCH}"));
  EXPECT_THAT(box.tool({"policy", "check"}), AllOf(Succeeds(), Shows("is valid: 1 rule")));
  EXPECT_THAT(box.tool({"policy", "show"}),
              AllOf(Shows("libfoo*  [" + file + ":2]"), Shows(box.site + "/foo-"), Shows("[preset torch:7]"),
                    Shows(torch + "/lib  <- ${TORCH}/lib")));
}

TEST(PolicyCommands, InitIsPortableAndNeedsAGoodRun) {
  TwoCopies box;
  const string torch = box.torch();
  box.library("home/kml/libblasx.so", defines_f(5));
  const Strings program = box.host({"open", torch + "/_C.so", "open", box.program[2], "call", "run"});
  const test::Run made = box.tool(
      {"policy", "init", box.run_guarded(program, {{"LD_LIBRARY_PATH", box.path("home/kml")}}).logs});
  EXPECT_THAT(made, AllOf(Succeeds(), Shows("presets = [\"torch\""), Shows("~/kml"), Not(Shows(box.root))));
  box.stale_c10();
  EXPECT_THAT(box.run_guarded(program, {{"TORCHGUARD_POLICY", box.file("made.toml", made.out)}}),
              Prints("5"));
  EXPECT_THAT(box.tool({"policy", "init", box.run_guarded(program, {{"TORCHGUARD_MODE", "warn"}}).logs}),
              FailsWith("needs a good run"));
}

}  // namespace torchguard::test
