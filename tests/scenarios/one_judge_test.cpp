// `check`, the diagnoses and the shim reason about one and the same process.
#include <filesystem>
#include <random>

#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

string random_rules(Sandbox& box, std::mt19937& random) {
  const auto pick = [&](const Strings& choices) { return choices[random() % choices.size()]; };
  const Strings places = {"${TORCH}/lib",    box.path("a"),    box.path("b"),
                          box.path("links"), box.path("[ab]"), box.site + "/pkg/libs"};
  string text = random() % 4 == 0 ? "presets = []\n" : "";
  for (unsigned left = random() % 3; left > 0; --left) {
    text += "[[rule]]\nlibrary = '" + pick({"libc10.so", "libx.so", "lib[cx]*.so"}) + "'\n";
    if (random() % 3 == 0) {
      text += "never = '" + pick(places) + "'\n";
    } else {
      text += "from = '" + pick(places) + "'\nwhen = '" +
              pick({"always", "always", "missing", "unloadable", "incompatible"}) + "'\n";
      text += "allow_bundled = " + pick({"true", "false"}) + "\n";
    }
  }
  return text;
}

}  // namespace

TEST(OneJudge, CheckAgreesWithEnforcementOnRandomPolicies) {
  Sandbox box;
  const string torch = box.torch() + "/_C.so";
  for (const string& place : {box.path("a"), box.path("b"), box.site + "/pkg/libs"}) {
    box.library(place + "/libc10.so", defines_c10(2));
    box.library(place + "/libx.so", place == box.path("b") ? "" : defines_f(1));
  }
  box.link("links/libx.so", "../a/libx.so");
  const Strings needs = {box.path("a/libc10.so"), box.path("a/libx.so")};
  const string middle = box.library(box.site + "/pkg/libs/libmid.so", kUsesF, needs);
  const Strings roots = {
      torch, "libx.so", box.library(box.site + "/pkg/inherits.so", "", {middle, rpath("$ORIGIN/libs")}),
      box.library(box.site + "/pkg/own.so", kUsesF, {needs[0], needs[1], runpath("$ORIGIN/libs")}),
      box.library("plain.so", kUsesF, needs)};
  box.env["TORCHGUARD_TORCH"] = dir(torch);
  const string none = box.file("none.toml", "version = 1\npresets = []\n");

  int accepted = 0;
  int moved = 0;
  for (int seed = 0; seed < 12 * graph_count(); ++seed) {
    std::mt19937 random(seed);
    const string rules = random_rules(box, random);
    const string policy = box.file("policy.toml", "version = 1\n" + rules);
    box.env["LD_LIBRARY_PATH"] = Strings{"", box.path("a"), box.path("b"), box.path("links")}[random() % 4];
    const Strings program =
        box.host({"try", roots[random() % roots.size()], "try", roots[random() % roots.size()]});
    SCOPED_TRACE(rules + box.env["LD_LIBRARY_PATH"] + " " + base::join(program, " "));

    const test::Run enforced = box.run_guarded(program, {{"TORCHGUARD_POLICY", policy}});
    const std::vector<json> decisions = enforced.records("decision");
    if (decisions.empty() && enforced.out.empty()) {
      ++accepted;
      EXPECT_THAT(box.tool({"check", "--policy", policy, enforced.logs}), Succeeds());
    } else if (!decisions.empty()) {
      moved += static_cast<int>(decisions[0]["action"] == "redirected");
      EXPECT_EQ(box.tool({"check", "--policy", policy,
                          box.run_guarded(program, {{"TORCHGUARD_POLICY", none}}).logs})
                    .status,
                1);
    }
  }
  EXPECT_GT(accepted, graph_count());
  EXPECT_GT(moved, graph_count());
}

TEST(OneJudge, CheckAppliesThePresetsAlsoWithoutTheFiles) {
  Sandbox box;
  box.torch();
  const string stale = box.stale_c10(defines_c10(2));
  const test::Run run = box.run_guarded(
      box.import_torch(), {{"TORCHGUARD_POLICY", box.file("none.toml", "version = 1\npresets = []\n")}});
  ASSERT_THAT(run, Prints("2"));
  EXPECT_THAT(box.tool({"check", run.logs}), AllOf(Not(Succeeds()), Shows(stale)));
  for (const char* directory : {"venv", "usr", "bin"}) std::filesystem::remove_all(box.path(directory));
  EXPECT_THAT(box.tool({"check", run.logs}), AllOf(Not(Succeeds()), Shows(stale)));
}

TEST(OneProcess, AClosedRuntimeIsNoDuplicate) {
  Sandbox box;
  const string gnu = box.library("libgomp.so.1", "");
  const string intel = box.library("libiomp5.so", "");
  EXPECT_THAT(box.alarms(box.unchanged(box.host({"open", gnu, "close", "open", intel}))), IsEmpty());
  EXPECT_THAT(box.alarms(box.unchanged(box.host({"open", gnu, "open", intel, "close"}))), testing::SizeIs(1));
}

TEST(OneProcess, NoFixCountsOnAClosedLibrary) {
  Sandbox box;
  const string closed = box.library("libclosed.so", defines_f(1));
  const string user = box.library("libuser.so", kUsesF, {box.library("tools/lib/libdep.so", "")});
  box.env["PATH"] = dir(box.file("tools/bin/cc", "")) + ":/usr/bin";
  const test::Run kept = box.run_guarded(box.host({"global", closed, "open", user}));
  box.expect_fix(kept, box.finding(kept, "missing-library", "libdep.so"));

  const test::Run run = box.run_guarded(box.host({"global", closed, "close", "open", user}));
  EXPECT_THAT(box.run(run.argv, {{"LD_LIBRARY_PATH", box.path("tools/lib")}}), FailsWith("undefined symbol"));
  EXPECT_THAT(run, AllOf(Says("[missing-library]"), Not(Says("export LD_LIBRARY_PATH"))));
  EXPECT_THAT(box.tool({"explain", "--verbose", run.logs}),
              AllOf(Says("not static-tls: "), Says("fix rejected: export LD_LIBRARY_PATH"),
                    Says("libuser.so needs f")));
}

TEST(OneProcess, AFileWithoutSectionHeadersIsReadLikeAnyOther) {
  Sandbox box;
  const string provider = box.library("libbase.so", "//c++\nnamespace c10 { void set(char) {} }");
  const string user =
      box.library("ext.so", "//c++\nnamespace c10 { void set(int); } void run() { c10::set(1); }",
                  {provider, runpath("$ORIGIN")});
  box.file(provider, base::read_file(provider).value_or("").replace(40, 8, 8, '\0').replace(60, 4, 4, '\0'));
  EXPECT_THAT(box.run(box.host({"open", user})), FailsWith("undefined symbol"));
  EXPECT_THAT(box.run_guarded(box.host({"open", user})),
              AllOf(Says("[version-mismatch]"), Says("c10::set(char)")));
}

TEST(OneProcess, ATruncatedStartUpLibraryIsNamed) {
  Sandbox box;
  const string needed = box.library("libneeded.so", defines_f(0) + "char filler[65536] = {1};");
  const string program =
      box.program("app", "int f(void); int main(void) { return f(); }", {needed, runpath("$ORIGIN")});
  std::filesystem::resize_file(needed, 8192);
  EXPECT_THAT(box.run({program}), Not(Succeeds()));
  EXPECT_THAT(box.tool({"run", "--", program}), FailsWith("error[bad-file]: " + needed + " is truncated"));
}

TEST(OneEdit, EnvTwiceIsEnvOnce) {
  Sandbox box;
  const string once = "eval \"$(" + prefix() + "/bin/torchguard env)\"; ";
  EXPECT_THAT(box.run({"bash", "-c", once + once + "echo $LD_PRELOAD"}), Prints(shim()));
}

TEST(OneEdit, RunTakesThePrefixOfAScriptsInterpreter) {
  Sandbox box;
  ASSERT_THAT(box.run({kPython, "-m", "venv", "--without-pip", box.path("env")}), Succeeds());
  const string early = box.library("env/lib/libearly.so", "");
  box.policy("preload = '${PREFIX}/lib/libearly.so'");
  for (const string& start : {"#!" + box.path("env/bin/python"),
                              "#!/bin/sh\n'''exec' " + box.path("env/bin/python") + " \"$0\"\n' '''"}) {
    const string script =
        box.file("env/bin/torchrun", start + "\nimport os; print(os.environ['LD_PRELOAD'])");
    chmod(script.c_str(), 0755);
    EXPECT_THAT(box.tool({"run", "--", script}), Shows(early));
  }
}

}  // namespace torchguard::test
