// Reports open with a verdict, describe the main process, and speak of packages.
#include <filesystem>

#include "tests/support/fake_venv.hpp"

namespace torchguard::test {
namespace {

Run run_with_imaging(FakeVenv& box, const string& version) {
  for (const string& old : base::expand_glob(box.site + "/imaging*")) std::filesystem::remove_all(old);
  const string jpeg = box.library(box.site + "/imaging.libs/libjpeg-" + version + ".so", "");
  const string module = box.library(box.site + "/PIL/_imaging.so", "", {jpeg, rpath(dir(jpeg))});
  box.installed("imaging", version, {jpeg, module});
  return box.run_guarded(box.loads(module));
}

}  // namespace

TEST(PackageReports, ExplainOpensWithAVerdictAndDescribesTheMainProcess) {
  FakeVenv box;
  box.torch();
  const test::Run run = box.run_guarded({box.python, "-c",
                                         "import os, torch\nif not os.fork():\n import ssl, sqlite3, lzma; "
                                         "os._exit(0)\nos.wait(); print(os.getpid())"});
  const test::Run text = box.tool({"explain", run.logs});
  EXPECT_THAT(text.out, testing::StartsWith("verdict: nothing is wrong"));
  EXPECT_THAT(text, Shows(" " + base::trim(run.out) + " "));
  EXPECT_THAT(box.tool({"explain", "--format", "html", run.logs}), Shows("nothing is wrong"));
}

TEST(PackageReports, DiffSpeaksOfAPackageThatIsNoLongerInstalled) {
  FakeVenv box;
  const test::Run before = run_with_imaging(box, "13.0.0");
  const test::Run after = run_with_imaging(box, "11.3.0");
  EXPECT_EQ(box.tool({"diff", before.logs, after.logs}).out,
            "1 difference, the likeliest cause first\n\nimaging 13.0.0 → 11.3.0, 3 libraries\n");
}

TEST(PackageReports, LibsAndWhyTakeAPackageOrPartOfAName) {
  FakeVenv box;
  const test::Run run = run_with_imaging(box, "13.0.0");
  for (const char* command : {"libs", "why"}) {
    EXPECT_THAT(box.tool({command, "Imaging", run.logs}),
                AllOf(Shows("libjpeg-13"), Shows("PIL/_imaging.so")));
    EXPECT_THAT(box.tool({command, "jpeg", run.logs}), AllOf(Succeeds(), Shows("libjpeg-13")));
    EXPECT_THAT(box.tool({command, "absent", run.logs}), Not(Succeeds()));
  }
}

TEST(PackageReports, AStackOfOnlyTheInterpreterIsLeftOut) {
  FakeVenv box;
  const string big = box.tls_library("libbig.so", 4096);
  EXPECT_THAT(box.explained(box.loads(big), "static TLS", "static-tls", big)["stack"], IsEmpty());
}

}  // namespace torchguard::test
