// An alarm of `scan` needs a sign that the file is used.
#include "tests/support/scanned_venv.hpp"

namespace torchguard::test {

TEST(ScanUse, AModuleMattersAsFarAsItIsImported) {
  ScannedVenv box;
  box.package("maps", kRuns);
  box.module("maps/_gpu.so", kUsesF, {box.absent("libtiles.so.3")});
  EXPECT_THAT(box.imports("maps._gpu"), FailsWith("libtiles.so.3"));
  EXPECT_THAT(headlines(box.report()), ElementsAre("note missing-library libtiles.so.3"));

  box.file(box.site + "/maps/tests/__init__.py", "from .. import _gpu");
  EXPECT_THAT(alarms_in(box.report()), IsEmpty());
  box.file(box.site + "/maps/gpu.py", "from . import _gpu");
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("warning missing-library libtiles.so.3"));
  EXPECT_THAT(box.scan(), Shows("maps.gpu"));

  box.file(box.site + "/maps/__init__.py", "import maps.gpu");
  EXPECT_THAT(box.imports("maps"), FailsWith("libtiles.so.3"));
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("error missing-library libtiles.so.3"));
}

TEST(ScanUse, ASubmoduleForAnExtraThatIsNotInstalledIsANote) {
  ScannedVenv box;
  const Strings files = {box.package("maps", kRuns),
                         box.module("maps/_gpu.so", kUsesF, {box.absent("libtiles.so.3")})};
  box.file(box.site + "/maps/gpu.py", "from . import _gpu");
  box.installed("maps", "1.0", files, {"tiles; extra == 'fast'"});
  EXPECT_THAT(box.imports("maps.gpu"), FailsWith("libtiles.so.3"));
  EXPECT_THAT(headlines(box.report()), ElementsAre("note missing-library libtiles.so.3"));
}

TEST(ScanUse, APureWheelNeedsTheLibraryThatItOpensByName) {
  ScannedVenv box;
  const string search =
      "from ctypes.util import find_library as _find_library\nif not _find_library('barsx'): raise "
      "ImportError('no barsx')\n";
  box.installed(
      "bars", "1.0",
      {box.file(box.site + "/bars/__init__.py", ""), box.file(box.site + "/bars/reader.py", search)});
  EXPECT_THAT(box.imports("bars.reader"), FailsWith("no barsx"));
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("warning missing-library libbarsx.so"));

  box.file(box.site + "/bars/__init__.py", "from . import reader");
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("error missing-library libbarsx.so"));
  EXPECT_THAT(alarms_in(box.report({}, {{"LD_LIBRARY_PATH", dir(box.absent("libbarsx.so"))}})), IsEmpty());
}

TEST(ScanUse, ALibraryThatIsOpenedAtTheFirstCallIsNeeded) {
  ScannedVenv box;
  const auto install = [&](const string& before) {
    const string reader =
        "from ctypes.util import find_library\nLIB = None\ndef load():\n  'Once.'\n  global LIB\n" + before +
        "  if not LIB:\n    LIB = find_library('barsx')\n    if not LIB: raise ImportError('no "
        "barsx')\nload()\n";
    box.installed(
        "bars", "1.0",
        {box.file(box.site + "/bars/__init__.py", ""), box.file(box.site + "/bars/reader.py", reader)});
  };
  install("");
  EXPECT_THAT(box.imports("bars.reader"), FailsWith("no barsx"));
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("warning missing-library libbarsx.so"));
  install("  LIB = 'built in'\n");
  EXPECT_THAT(box.imports("bars.reader"), Succeeds());
  EXPECT_THAT(alarms_in(box.report()), IsEmpty());
}

TEST(ScanUse, APlugInForLaterIsNoErrorBecauseTheMainModuleFails) {
  ScannedVenv box;
  box.package("npu", kUsesF, {box.absent("libtoolkit.so")},
              "import ctypes\ndef later(): ctypes.CDLL('libextra_ops.so')");
  box.library(box.site + "/npu/libextra_ops.so", kUsesF, {box.absent("libaddon.so")});
  EXPECT_THAT(box.imports("npu"), FailsWith("libtoolkit.so"));
  EXPECT_THAT(alarms_in(box.report()),
              ElementsAre("error missing-library libtoolkit.so", "warning missing-library libaddon.so"));
}

TEST(ScanUse, AFallbackForAModuleThatWasNotBuiltIsFollowed) {
  ScannedVenv box;
  box.installed("pics", "1.0",
                {box.file(box.site + "/pics/__init__.py",
                          "import ctypes\ntry:\n  import _pics\nexcept ImportError:\n  name = "
                          "'libpics.so.42'\n  ctypes.CDLL(name)")});
  EXPECT_THAT(box.imports("pics"), FailsWith("libpics.so.42"));
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("warning missing-library libpics.so.42"));
  box.module("_pics.so", kRuns);
  EXPECT_THAT(alarms_in(box.report()), IsEmpty());
}

TEST(ScanUse, ALibraryThatAListOfPreloadsLeavesOutIsMissing) {
  ScannedVenv box;
  const Strings sdk = {box.library(box.site + "/sdk/libfirst.so.1", kRuns),
                       box.library(box.site + "/sdk/libsecond.so.1", defines_f(1))};
  const auto package_that_opens = [&](const string& names) {
    box.package(
        "engine", kUsesF, sdk,
        "import ctypes\nfor name in " + names + ": ctypes.CDLL(f'{__path__[0]}/../sdk/lib{name}.so.1')");
  };
  package_that_opens("['first', 'second']");
  EXPECT_THAT(box.imports("engine"), Succeeds());
  EXPECT_THAT(alarms_in(box.report()), IsEmpty());
  package_that_opens("['first']");
  EXPECT_THAT(box.imports("engine"), FailsWith("libsecond.so.1"));
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("error missing-library libsecond.so.1"));
}

TEST(ScanUse, TheFixForTwoOwnersOfAFileEndsTheAlarm) {
  ScannedVenv box;
  const string shared = box.site + "/codec/libcodec.so";
  box.installed("codec-gui", "2.0", {box.library(shared, defines_f(1))});
  const string later = base::read_file(shared).value_or("");
  box.installed("codec-plain", "1.0", {box.library(shared, defines_f(2))});
  const json report = box.report();
  ASSERT_THAT(alarms_in(report), ElementsAre("warning overwritten-file libcodec.so"));
  EXPECT_THAT(first_command(report["findings"][0]), HasSubstr("codec-gui==2.0"));

  box.installed("codec-gui", "2.0", {box.file(shared, later)});
  EXPECT_THAT(alarms_in(box.report()), IsEmpty());
}

TEST(ScanUse, AMarkerIsJudgedWithThePatchNumber) {
  ScannedVenv box;
  box.torch_wheel("2.8.0", "");
  const string full =
      base::trim(box.run({box.python, "-c", "import platform; print(platform.python_version())"}).out);
  const Strings files = {box.package("fast", kRuns, {box.site + "/torch/lib/libc10.so"}, "import torch")};
  box.installed("fast", "1.0", files, {"torch==2.7.0; python_full_version < '" + full + "'"});
  EXPECT_THAT(alarms_in(box.report()), IsEmpty());
  box.installed("fast", "1.0", files, {"torch==2.7.0; python_full_version == '" + full + "'"});
  EXPECT_THAT(alarms_in(box.report()), ElementsAre("warning version-mismatch _C.so"));
}

}  // namespace torchguard::test
