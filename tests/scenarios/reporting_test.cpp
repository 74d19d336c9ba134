// When a finding prints, and the commands that watch a child: run and doctor.
#include <csignal>

#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

string python_loads(const string& library) { return "import ctypes; ctypes.CDLL('" + library + "')\n"; }

json diagnosis(Sandbox& box, const Strings& modules, int status) {
  Strings arguments = {"doctor", "--format", "json", "--python", kPython};
  arguments.insert(arguments.end(), modules.begin(), modules.end());
  const Run run = box.tool(arguments);
  EXPECT_EQ(run.status, status) << run.out << run.err;
  return json::parse(run.out);
}

}  // namespace

TEST(Printing, ABrokenFileWaitsForTheProgramToFail) {
  Sandbox box;
  const string broken = box.library("libbroken.so", kUsesF);
  const string fine = box.library("libfine.so", defines_f(1));
  EXPECT_THAT(box.alarms(box.unchanged(box.host({"try", broken}))), testing::SizeIs(1));
  EXPECT_THAT(box.run_guarded(box.host({"try", broken, "open", fine, "exit", "1"})),
              Says("error[undefined-symbol]"));
  EXPECT_THAT(box.run_guarded(box.host({"try", broken, "global", fine, "open", broken, "exit", "1"})),
              IsSilent());
  EXPECT_THAT(box.run_guarded({kPython, "-i", "-c", python_loads(broken)}),
              AllOf(Succeeds(), Says("[undefined-symbol]")));
}

TEST(Printing, AMissingFileMustBeTheLastEvent) {
  Sandbox box;
  EXPECT_THAT(box.run_guarded(box.host({"try", "libabsent.so", "exit", "1"})),
              Says("error[missing-library]"));
  EXPECT_THAT(box.run_guarded(box.host({"try", "libabsent.so", "open", "libm.so.6", "exit", "1"})),
              IsSilent());
}

TEST(Printing, AFailedImportPrintsOnlyOnceAndOnlyIfTheProgramFails) {
  Sandbox box;
  box.library(box.site + "/ext.so", kUsesF);
  const string tries = "for _ in range(3):\n try: import ext\n except ImportError: pass\n";
  box.unchanged({kPython, "-c", tries});
  const test::Run run = box.run_guarded({kPython, "-c", tries + "import ext"});
  EXPECT_THAT(run, FailsWith("error[undefined-symbol]"));
  EXPECT_EQ(run.err.find("torchguard:"), run.err.rfind("torchguard:"));
}

TEST(Printing, TorchsRetryOfItsCudaLibrariesIsNoError) {
  Sandbox box;
  const string cublas = box.library("elsewhere/libcublas.so.99", "");
  const string deps = box.library(box.torch() + "/lib/libtorch_global_deps.so", "", {cublas});
  EXPECT_THAT(box.alarms(box.unchanged(box.host({"try", deps, "open", cublas, "open", deps}))), IsEmpty());
  EXPECT_THAT(box.run_guarded(box.host({"try", deps, "open", "libm.so.6", "exit", "1"})),
              Says("libcublas.so.99 was not found"));
}

TEST(Printing, ColourOnlyOnATerminal) {
  Sandbox box;
  const Strings on_terminal = {"script", "-qec",
                               base::join(box.calls(box.tls_library("libbig.so", 4096)), " "), "/dev/null"};
  EXPECT_THAT(box.run_guarded(on_terminal), Shows("\x1b[1;31mtorchguard: error[static-tls]"));
  EXPECT_THAT(box.run_guarded(on_terminal, {{"NO_COLOR", "1"}}),
              AllOf(Shows("error[static-tls]"), Not(Shows("\x1b"))));
}

TEST(RunCommand, KeepsTheStatusAndEndsWithOneLine) {
  Sandbox box;
  box.torch();
  const test::Run run = box.tool({"run", "--", kPython, "-c", "import torch, sys; sys.exit(42)"});
  EXPECT_EQ(run.status, 42);
  EXPECT_THAT(run.err, testing::MatchesRegex("torchguard: exit status 42; [0-9]+ libraries in 1 process; no "
                                             "findings; details: torchguard explain\n"));
  EXPECT_THAT(box.tool({"explain"}), Shows("exit status 42"));
  EXPECT_EQ(box.tool({"run", "sh", "-c", "kill -TERM $$"}).status, -SIGTERM);
  EXPECT_EQ(box.tool({"run", "sh", "-c", "trap 'exit 7' TERM; kill -TERM $PPID; sleep 5 & wait"}).status, 7);
  EXPECT_EQ(box.tool({"run", "--", "absent-command"}).status, 127);
}

TEST(RunCommand, ReportsDeathsThatTheShimCannotSee) {
  Sandbox box;
  const string host = box.host({})[0];
  const string hungry =
      box.library("libhungry.so", "__attribute__((constructor)) static void start(void) { raise(SIGKILL); }");
  EXPECT_THAT(box.tool({"run", host, "open", hungry}),
              FailsWith("the process died of SIGKILL while loading " + hungry));
  const string lazy = box.library("liblazy.so", kUsesF, {"-Wl,-z,lazy"});
  EXPECT_THAT(box.tool({"run", host, "lazy", lazy, "call", "run"}),
              AllOf(Says("symbol lookup error"), Says("error[undefined-symbol]: liblazy.so needs f")));
  const string needy = box.program("app/bin/needy", "int f(void); int main(void) { return f(); }",
                                   {box.library("app/lib/libneeded.so", defines_f(0))});
  EXPECT_THAT(box.tool({"run", needy}), AllOf(Says("error while loading"), Says("error[missing-library]"),
                                              Says("LD_LIBRARY_PATH=" + box.path("app/lib"))));
}

TEST(RunCommand, ExplainsTheLoadersAssertionAboutVersions) {
  Sandbox box;
  const string good = box.library("pkg/libp.so", defines_f(1), {box.version_script("V1 { global: f; };")});
  const Strings program = box.calls(box.library("pkg/ext.so", kUsesF, {good, runpath("$ORIGIN")}));
  const string bare = box.library("old/libp.so", defines_f(2), {"-nostdlib"});
  box.env["LD_LIBRARY_PATH"] = dir(bare);
  const test::Run plain = box.run(program);
  if (plain.status == 0) GTEST_SKIP() << "glibc dropped this assertion in 2.41";
  EXPECT_THAT(plain, FailsWith("Inconsistency detected"));
  const test::Run run = box.run_guarded(program);
  box.expect_fix(run, box.finding(run, "symbol-version", bare));
}

TEST(RunCommand, BlamesNoSingleLibraryForACrashWithoutABacktrace) {
  Sandbox box;
  const string trapping =
      box.library("libtrap.so", "__attribute__((constructor)) void start(void) { raise(SIGILL); }");
  const string program = python_loads(box.library("ext.so", "", {trapping, runpath("$ORIGIN")}));
  EXPECT_THAT(box.run({kPython, "-X", "faulthandler", "-c", program}), FailsWith("Illegal instruction"));
  EXPECT_THAT(
      box.tool({"run", "--", kPython, "-X", "faulthandler", "-c", program}),
      AllOf(Says("any library of this load: ext.so"), Says("libtrap.so"), Not(Says("a build of ext.so"))));
}

TEST(Doctor, SaysSoWhenHealthyOrNotTheLoaders) {
  Sandbox box;
  box.torch();
  const test::Run healthy = box.tool({"doctor", "--python", kPython});
  EXPECT_THAT(healthy,
              AllOf(Succeeds(), Shows("ok:     torch 1.5.0"), Shows("Healthy"), Says("importing torch")));
  EXPECT_LE(base::split(healthy.out, "\n").size(), 7);
  box.file(box.site + "/typo.py",
           "import ctypes\ntry: ctypes.CDLL('libprobe.so')\nexcept OSError: pass\nlen(5)\n");
  for (const auto& [module, error] :
       {std::pair{"typo", "TypeError"}, {"absent", "No module named 'absent'"}}) {
    EXPECT_THAT(box.tool({"doctor", "--python", kPython, module}),
                AllOf(Not(Succeeds()), Shows(error), Shows("not the loader's")));
  }
  box.file(box.site + "/slow.py", "import time; time.sleep(60)");
  EXPECT_THAT(box.tool({"doctor", "--python", kPython, "--timeout", "1", "slow"}),
              Shows("did not finish in 1 second;"));
  const string stuck =
      box.library(box.site + "/stuck.so", "__attribute__((constructor)) void start(void) { pause(); }");
  EXPECT_THAT(box.tool({"doctor", "--python", kPython, "--timeout", "3", "stuck"}),
              AllOf(Shows(stuck + " was still loading after 3 seconds"), Not(Shows("out of memory"))));
  EXPECT_EQ(box.tool({"doctor", "--python", "absent-python"}).status, 2);
}

TEST(Doctor, ProvesAChainOfFixes) {
  Sandbox box;
  box.torch();
  box.stale_c10();
  box.file(box.site + "/needy.py", python_loads(box.tls_library("opt/liballoc.so", 4096)));
  EXPECT_THAT(box.run({kPython, "-c", "import torch, needy"}), FailsWith("undefined symbol"));
  const json result = diagnosis(box, {"torch", "needy"}, 1);
  ASSERT_EQ(result["findings"].size(), 2) << result.dump(1);
  EXPECT_EQ(result["findings"][0]["code"], "wrong-library");
  EXPECT_EQ(result["findings"][1]["fixes"][0]["verified"], true);
  const string fix = base::join(result["cure"].get<Strings>(), "\n");
  EXPECT_THAT(box.run({"sh", "-c", fix + "\npython3 -c 'import torch, needy'"}), Succeeds()) << fix;
}

TEST(Doctor, KnowsToImportTorchFirst) {
  Sandbox box;
  const string extra = box.library(box.torch() + "/lib/libtorch_extra.so", defines_f(1));
  box.library(box.site + "/torch/_C.so", "",
              {extra, box.site + "/torch/lib/libtorch_cpu.so", runpath("$ORIGIN/lib")});
  box.file(box.site + "/ext.py", python_loads(box.library(box.site + "/ext_native/ext.so", kUsesF, {extra})));
  EXPECT_THAT(box.run({kPython, "-c", "import ext"}), FailsWith("libtorch_extra.so: cannot open"));
  EXPECT_EQ(diagnosis(box, {"ext"}, 1)["cure"], json({"import torch before this module"}));
}

TEST(Doctor, SeesALoadErrorBehindAnotherException) {
  Sandbox box;
  const string extension =
      box.library(box.site + "/pkg/ext.so", "", {box.library("gone/far/libgone.so", "")});
  box.file(box.site + "/pkg/__init__.py", "import ctypes\ntry: ctypes.CDLL('" + extension +
                                              "')\nexcept OSError: raise ValueError('no luck')\n");
  EXPECT_THAT(box.run({kPython, "-c", "import pkg"}), FailsWith("ValueError"));
  EXPECT_EQ(diagnosis(box, {"pkg"}, 1)["findings"].at(0)["culprit"], "libgone.so");
}

TEST(Doctor, SeesAPackageForAnotherPython) {
  Sandbox box;
  const string module = box.library(box.site + "/pkg/_C.cpython-27-linux-gnu.so", "");
  box.file(box.site + "/pkg/__init__.py", "import pkg._C\n");
  EXPECT_THAT(box.run({kPython, "-c", "import pkg"}), FailsWith("No module named 'pkg._C'"));
  const json finding = diagnosis(box, {"pkg"}, 1)["findings"].at(0);
  EXPECT_EQ(finding["code"], "version-mismatch");
  EXPECT_EQ(finding["culprit"], module);
}

TEST(Doctor, KeepsItsOwnPreloadOutOfAFix) {
  Sandbox box;
  box.torch();
  box.env["LD_PRELOAD"] = box.library("old/libc10.so", "");
  EXPECT_THAT(box.run({kPython, "-c", "import torch"}), FailsWith("undefined symbol"));
  const json fix = diagnosis(box, {"torch"}, 1)["findings"].at(0)["fixes"].at(0);
  EXPECT_EQ(fix["text"], "unset LD_PRELOAD");
  EXPECT_EQ(fix["verified"], true);
}

TEST(Doctor, SeesASourceDirectoryHideThePackage) {
  Sandbox box;
  box.library(box.site + "/vision/_C.so", "");
  for (const string& parent : {box.site, box.cwd, box.path("checkout")}) {
    box.file(parent + "/vision/__init__.py",
             "import os\nassert os.path.exists(__path__[0] + '/_C.so'), 'nms does not exist'\n");
  }
  EXPECT_THAT(box.run({kPython, "-c", "import vision"}), FailsWith("nms does not exist"));
  for (const string& hiding : {box.cwd, box.path("checkout")}) {
    const json finding = diagnosis(box, {"vision"}, 1)["findings"].at(0);
    EXPECT_EQ(finding["code"], "shadowed-package");
    EXPECT_EQ(finding["culprit"], hiding + "/vision");
    EXPECT_EQ(finding["fixes"][0]["verified"], true);
    box.cwd = box.root;
    box.env["PYTHONPATH"] = box.path("checkout") + ":" + box.site;
  }
}

TEST(CommandLine, EveryCommandHasHelpAndBadUsageIsStatus2) {
  Sandbox box;
  for (const char* command :
       {"run", "env", "doctor", "explain", "libs", "symbols", "why", "diff", "check", "timeline", "policy"}) {
    EXPECT_THAT(box.tool({command, "--help"}), AllOf(Succeeds(), Shows("Usage: "))) << command;
  }
  EXPECT_THAT(box.tool({"--version"}), Prints("torchguard " TORCHGUARD_VERSION));
  EXPECT_THAT(box.tool({"expalin"}), Says("did you mean `explain`?"));
  for (const Strings& arguments : {Strings(),
                                   {"explain", "--format", "pdf"},
                                   {"why"},
                                   {"explain"},
                                   {"libs", "absent.jsonl"},
                                   {"report"}}) {
    EXPECT_EQ(box.tool(arguments).status, 2) << base::join(arguments, " ");
  }
}

}  // namespace torchguard::test
