// Evidence that is incomplete does not pass, and the commands that read one log agree on it.
#include <filesystem>

#include "tests/support/fake_venv.hpp"

namespace torchguard::test {
namespace {

string only_log(const Run& run) { return base::expand_glob(run.logs + "/*.jsonl").at(0); }

// With its files limited to this many bytes, as a full disk would.
Strings limited_to(size_t bytes, Strings command) {
  command.insert(command.begin(), {"prlimit", "--fsize=" + std::to_string(bytes)});
  return command;
}

void expect_incomplete(Sandbox& box, const string& logs) {
  EXPECT_THAT(box.tool({"check", logs}), AllOf(testing::Field(&Run::status, 1), Shows("is incomplete")));
  EXPECT_THAT(box.tool({"explain", logs}), AllOf(Shows("1 log is incomplete"), Not(Shows("crash-in-load"))));
}

}  // namespace

TEST(Evidence, ALogThatIsCutAnywhereFailsTheGate) {
  Sandbox box;
  const string whole = *base::read_file(only_log(box.run_guarded(box.host({"open", "libz.so.1"}))));
  for (const string type : {"object", "open", "result", "bindings", "exit"}) {
    SCOPED_TRACE(type);
    const size_t start = whole.rfind(R"({"type":")" + type);
    ASSERT_NE(start, string::npos);
    const string cut = whole.substr(0, start + 24), rest = whole.substr(whole.find('\n', start));
    for (const string& text : {cut, cut + rest, cut + string(3, '\0') + whole.substr(start + 27)})
      expect_incomplete(box, box.file("cut.jsonl", text));
  }
  const string packed = box.run({"gzip", "-c", box.file("whole.jsonl", whole)}).out;
  EXPECT_THAT(box.tool({"check", box.file("packed.jsonl.gz", packed)}), Succeeds());
  expect_incomplete(box, box.file("packed.jsonl.gz", packed.substr(0, packed.size() - 4)));
}

TEST(Evidence, OneCutLogAmongManyLikeOnesIsSeen) {
  Sandbox box;
  const string whole = *base::read_file(only_log(box.run_guarded(box.host({"open", "libz.so.1"}))));
  const string worker = whole.substr(0, whole.rfind(R"({"type":"exit")"));  // as after _exit
  for (int i = 0; i < 10; ++i) box.file("job/" + std::to_string(i) + ".jsonl", worker);
  EXPECT_THAT(box.tool({"check", "--strict", box.path("job")}), Succeeds());
  for (const string type : {"bindings", "object"}) {
    box.file("job/5.jsonl", worker + R"({"type":")" + type + R"(","id)");
    expect_incomplete(box, box.path("job"));
  }
}

TEST(Evidence, ALogThatCannotGrowPastAWholeLineStillShowsIt) {
  if (is_emulated()) GTEST_SKIP() << "prlimit is not of the emulated architecture";
  Sandbox box;
  const string program = box.program("filler", R"(#include <sys/resource.h>
      #include <sys/stat.h>
      int main(int c, char** v) { struct stat log; dlopen("libm.so.6", RTLD_NOW);
        stat(dlsym(RTLD_DEFAULT, "torchguard_log_path"), &log);
        setrlimit(c > 1 ? RLIMIT_NOFILE : RLIMIT_FSIZE, &(struct rlimit){c > 1 ? 0 : log.st_size, -1UL >> (c > 1 ? 60 : 0)});
        dlopen("libz.so.1", RTLD_NOW); })");
  expect_incomplete(box, box.run_guarded({program}).logs);
  expect_incomplete(box, box.run_guarded({program, "no descriptors"}).logs);
  const test::Run run = box.launch({program});
  EXPECT_THAT(run, AllOf(Succeeds(), Says("but 1 log is incomplete")));
  expect_incomplete(box, run.logs);
}

TEST(Evidence, TheLatestRunIncludesItsLogsThatAreEmpty) {
  if (is_emulated()) GTEST_SKIP() << "prlimit is not of the emulated architecture";
  Sandbox box;
  box.env["TORCHGUARD_LOG_DIR"] = box.path("logs");
  const Strings loads = box.host({"open", "libz.so.1"});
  const string script =
      base::shell_words(limited_to(0, loads)) + " 2>/dev/null; " + base::shell_words(loads) + "; true";
  EXPECT_THAT(box.tool({"run", "--", "/bin/sh", "-c", script}), Says("but 1 log is incomplete"));
  EXPECT_THAT(box.tool({"check"}), AllOf(Not(Succeeds()), Shows("it is empty")));
  EXPECT_THAT(box.tool({"explain"}), Shows("1 log is incomplete"));
}

TEST(Readers, RunCheckAndExplainCountTheSameFindings) {
  FakeVenv box;
  box.torch_wheel("2.8.0", "");
  string source = "import ctypes, torch\n";
  Strings builds;
  for (const string number : {"4", "5", "6"}) {
    const string gone = box.library("gone/libavutil.so.9" + number, defines_f(1));
    builds.push_back(box.library(box.site + "/torio/lib/libtorio_ffmpeg" + number + ".so", kUsesF, {gone}));
    source += "try: ctypes.CDLL('" + builds.back() + "')\nexcept OSError: pass\n";
  }
  std::filesystem::remove_all(box.path("gone"));
  box.installed("torchaudio", "2.8.0", builds, {"torch"});
  const test::Run run = box.launch({box.python, "-c", source});
  EXPECT_THAT(run, Says("; 1 note;"));
  const Strings findings = headlines(box.query({"explain"}, run));
  EXPECT_THAT(findings, testing::SizeIs(1));
  for (int i = 0; i < 10; ++i) {
    if (i % 9 == 0) {
      EXPECT_EQ(headlines(box.query({"check"}, run)), findings);
      EXPECT_EQ(headlines(box.query({"explain"}, run)), findings);
    }
    box.file(run.logs + "/copy" + std::to_string(i) + ".jsonl", *base::read_file(only_log(run)));
  }
  EXPECT_THAT(box.tool({"explain", only_log(run)}), Shows(only_log(run)));
  box.link(box.cwd + "/lock", only_log(run));
  EXPECT_THAT(box.tool({"explain", "lock"}), Shows("log:     lock\n"));
}

TEST(Readers, ShowTheFilesOfALoadThatFailedAndInventNoDifference) {
  Sandbox box;
  const string core = box.library("lib/libcore.so", defines_f(1));
  const string stale = box.library("stale/libcore.so", "int old;");
  const string other = box.library("lib/libother.so.1", "int other;");
  std::filesystem::rename(other, other + ".2.3");
  box.link(other, other + ".2.3");
  const Strings loads = box.calls(box.library("libtop.so", kUsesF, {core, other}));
  const test::Run good = box.run_guarded(loads, {{"LD_LIBRARY_PATH", dir(core) + ":/gone:/kept"}});
  const test::Run bad =
      box.run_guarded(loads, {{"LD_LIBRARY_PATH", dir(stale) + ":" + dir(core) + ":/kept"}});
  ASSERT_THAT(bad, FailsWith("undefined symbol"));

  EXPECT_THAT(box.tool({"libs", bad.logs}),
              Shows("  libcore.so => " + stale + "  [LD_LIBRARY_PATH, in a load that failed]"));
  const json list = box.query({"libs", "libcore"}, bad);
  EXPECT_THAT(list["libraries"], IsEmpty());
  EXPECT_EQ(list["not_loaded"].at(0)["path"], stale);
  EXPECT_THAT(box.tool({"explain", "--format", "html", bad.logs}), Shows("<b>libother.so.1</b>"));
  EXPECT_THAT(
      box.tool({"diff", good.logs, bad.logs}),
      AllOf(Shows("2 differences"), Shows("changed\n  added:   " + dir(stale) + "\n  removed: /gone\n"),
            Not(Shows("libother")), Not(Shows("/kept")), Not(Shows("moved from"))));
}

TEST(Readers, OneCondaPackageAtTwoPrefixesIsOneBuild) {
  Sandbox box;
  const auto installed_at = [&](const string& name, int answer) {
    box.file(name + "/conda-meta/state-1.0-h0.json", R"({"files": ["lib/libstate.so"]})");
    const string source = "const char home[300] = \"" + box.path(name) + "/share\";" + defines_f(answer);
    const string library = box.library(name + "/lib/libstate.so", source, {"-s", "-Wl,--build-id=none"});
    return box.run_guarded(box.host({"open", library})).logs;
  };
  const string first = installed_at("one", 1);
  EXPECT_THAT(box.tool({"diff", first, installed_at("second", 1)}), Succeeds());
  EXPECT_THAT(box.tool({"diff", first, installed_at("patched", 2)}), Shows("libstate.so is another build"));
}

TEST(Samples, ABriefJobOfTheLastReleaseOpensWhole) {
  Sandbox box;
  const test::Run job{.logs = source_file("tests/samples/format-1-6e9773f/brief-job")};
  const json report = box.query({"explain"}, job);
  EXPECT_THAT(headlines(report), ElementsAre("error version-mismatch libops.so"));
  EXPECT_EQ(report["job"]["id"], "7");
  EXPECT_EQ(report["job"]["failed"].dump() + report["job"]["finished"].dump(), "[1][0]");
  EXPECT_THAT(box.query({"check"}, job)["problems"], IsEmpty());
  EXPECT_THAT(box.tool({"libs", job.logs}), AllOf(Shows("libc10.so"), Shows("libops.so"), IsSilent()));
}

}  // namespace torchguard::test
