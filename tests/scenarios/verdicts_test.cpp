// The table in tool/diagnose/verdict.cpp, and what a team can do about a verdict: [[ignore]] and --strict.
#include "tests/support/fake_venv.hpp"

namespace torchguard::test {
namespace {

class Verdicts : public testing::Test {
 protected:
  // A file of a package that lacks these libraries.
  string lacking(const string& name, const Strings& libraries) {
    Strings needed;
    for (const string& library : libraries) needed.push_back(box.library("far/away/" + library, ""));
    return box.library(box.site + "/pkg/" + name, "", needed);
  }

  // Native code that tries each of these, as a library does on its own account.
  string tries(const Strings& names) {
    string body;
    for (const string& name : names) body += "dlopen(\"" + name + "\", RTLD_NOW);";
    return "ctypes.CDLL('" + box.library("native/libtries.so", "int run(void) {" + body + "return 0; }") +
           "').run()\n";
  }

  test::Run ends(const string& program, const string& ending) {
    return box.run_guarded({box.python, "-c", "import ctypes, os\n" + program + ending});
  }

  // The gravest finding when the program succeeds, and when it then fails by a bug of its own.
  string severities(const string& program) {
    const test::Run good = ends(program, "");
    EXPECT_THAT(good, AllOf(Succeeds(), IsSilent()));
    failed = ends(program, "raise ValueError('my bug')");
    const auto gravest = [&](const test::Run& run) {
      return box.query({"explain"}, run)["findings"].at(0)["severity"].get<string>();
    };
    return gravest(good) + ", " + gravest(failed);
  }

  FakeVenv box;
  test::Run failed;
};

}  // namespace

TEST_F(Verdicts, APartThatItsPackageWorksWithoutIsANote) {
  const string part = lacking("../torchaudio/lib/libtorchaudio_sox.so", {"libsoxy.so"});
  EXPECT_EQ(severities(tries({base::real_path(part), box.library("libnext.so", "")})), "note, note");
}

TEST_F(Verdicts, AProbeIsANote) {
  EXPECT_EQ(severities(tries({"libabsent.so.1"})), "note, note");
  EXPECT_THAT(failed, IsSilent());
  EXPECT_THAT(box.tool({"check", "--strict", failed.logs}), Succeeds());
}

TEST_F(Verdicts, AProbeIsAnErrorIfTheProcessAbortsOrTheEnvironmentHasACopy) {
  EXPECT_THAT(ends(tries({"libabsent.so.1"}), "").err, "");
  const string aborts =
      box.library("libaborts.so", "int run(void) { dlopen(\"libpart.so.9\", RTLD_NOW); abort(); }");
  EXPECT_THAT(box.tool({"run", "--", box.python, "-c", "import ctypes; ctypes.CDLL('" + aborts + "').run()"}),
              FailsWith("error[missing-library]: libpart.so.9"));
  box.library(box.site + "/nvidia/part/lib/libpart.so.9", "");
  EXPECT_EQ(severities(tries({"libpart.so.9"})), "note, error");
}

TEST_F(Verdicts, WhatPythonAskedForLastIsAnErrorUnlessItIsADriver) {
  EXPECT_THAT(ends("", "ctypes.CDLL('libabsent.so.1')"), FailsWith("error[missing-library]"));
  EXPECT_EQ(severities("try: ctypes.CDLL('libnvidia-absent.so.1')\nexcept OSError: pass\n"), "note, note");
}

TEST_F(Verdicts, AVariantIsANoteIfAnotherLoads) {
  EXPECT_EQ(severities(tries({lacking("libcore7.so", {"libav.so.7"}), lacking("libcore6.so", {})})),
            "note, note");
  EXPECT_THAT(failed, IsSilent());
}

TEST_F(Verdicts, OfVariantsThatAllFailOnlyTheNearestIsReported) {
  EXPECT_EQ(severities(tries({lacking("libcore7.so", {"libav.so.7", "libsw.so.7"}),
                              lacking("libcore6.so", {"libsw.so.6"}),
                              lacking("libcore5.so", {"libav.so.5", "libsw.so.5"})})),
            "warning, error");
  EXPECT_THAT(box.alarms(failed), ElementsAre("libsw.so.6 was not found"));
}

TEST_F(Verdicts, APackagesFileThatLacksALibraryMayBeRelated) {
  EXPECT_EQ(severities(tries({lacking("libprovider.so", {"libabsent.so.1"}), "libm.so.6"})),
            "warning, warning");
  EXPECT_THAT(failed.err,
              testing::EndsWith("my bug\ntorchguard: warning[missing-library]: libabsent.so.1 was not "
                                "found, for libprovider.so; this may be related to the failure\n"));
}

TEST_F(Verdicts, APackagesFileThatLacksOnlyADriverIsANote) {
  EXPECT_EQ(severities(tries({lacking("libprovider.so", {"libnvidia-absent.so.1"}), "libm.so.6"})),
            "note, note");
}

TEST_F(Verdicts, ADamagedFileIsAnErrorWhateverLoadedAfterIt) {
  EXPECT_EQ(severities(tries({box.file(box.site + "/pkg/libops.so", ""), "libm.so.6"})), "warning, error");
  EXPECT_THAT(failed, Says("error[bad-file]"));
}

TEST_F(Verdicts, AWarningThatRunStoredIsStillOneWhenItIsRead) {
  const string program = "import ctypes\n" + tries({lacking("libprovider.so", {"libabsent.so.1"})});
  const test::Run run = box.launch({box.python, "-c", program});
  ASSERT_THAT(run.records("finding"), testing::SizeIs(1));
  EXPECT_EQ(run.records("finding")[0]["severity"], "warning");
  EXPECT_EQ(box.finding(run, "missing-library", "libabsent.so.1")["severity"], "warning");
  EXPECT_EQ(box.tool({"check", "--strict", run.logs}).status, 1);
}

TEST_F(Verdicts, StrictFailsOnAWarningThatThePolicyDoesNotIgnore) {
  const string program = tries({lacking("libprovider.so", {"libtensorx.so.2"})});
  const test::Run run = ends(program, "");
  EXPECT_EQ(box.tool({"check", run.logs}).status, 0);
  EXPECT_EQ(box.tool({"check", "--strict", run.logs}).status, 1);
  EXPECT_THAT(box.tool({"check", "--strict", "--format", "junit", run.logs}), Shows("failures=\"1\""));
  const auto ignore = [&](const string& code, const string& culprit) {
    box.policy("[[ignore]]\ncode = '" + code + "'\nculprit = '" + culprit + "'\nreason = 'not used'\n");
    return box.tool({"check", "--strict", run.logs}).status;
  };
  EXPECT_EQ(ignore("bad-file", "*"), 1);
  EXPECT_EQ(ignore("missing-library", "libother*"), 1);
  EXPECT_EQ(ignore("missing-library", "libtensorx.so*"), 0);

  // A run under that policy prints nothing, and its log remembers why.
  const test::Run later = ends(program, "raise ValueError");
  EXPECT_THAT(later, IsSilent());
  box.cwd = box.root;
  EXPECT_THAT(box.tool({"explain", later.logs}), Shows("(ignored: not used)"));
  EXPECT_THAT(box.tool({"check", "--strict", later.logs}), Succeeds());
}

TEST_F(Verdicts, CheckObeysTheEnvironmentsOwnPolicy) {
  const test::Run run = ends(tries({lacking("libprovider.so", {"libtensorx.so.2"})}), "");
  EXPECT_EQ(box.tool({"check", "--strict", run.logs}).status, 1);
  box.file("env/etc/torchguard.toml",
           "version = 1\n[[ignore]]\ncode = 'missing-library'\nculprit = '*'\nreason = 'x'\n");
  box.policy("");
  EXPECT_THAT(box.tool({"check", "--strict", run.logs}), Succeeds());
}

TEST_F(Verdicts, AnIgnoreNeedsAReasonAndAKnownCode) {
  box.policy("[[ignore]]\ncode = 'bad-file'\nculprit = '*'\n");
  EXPECT_THAT(box.tool({"policy", "check"}), AllOf(Not(Succeeds()), Shows("reason")));
  box.policy("[[ignore]]\ncode = 'bad-flie'\nculprit = '*'\nreason = 'x'\n");
  EXPECT_THAT(box.tool({"policy", "check"}), AllOf(Not(Succeeds()), Shows("bad-file")));
}

TEST_F(Verdicts, DoctorCallsNothingHealthyThatHasAWarning) {
  box.file(box.site + "/pkg/__init__.py", "import ctypes, warnings\nwarnings.warn('no custom ops')\n" +
                                              tries({lacking("libops.so", {"libabsent.so.1"})}));
  EXPECT_THAT(
      box.tool({"doctor", "--python", box.path("env"), "pkg"}),
      AllOf(Shows("UserWarning: no custom ops"), Shows("warning[missing-library]"), Not(Shows("Healthy"))));
}

}  // namespace torchguard::test
