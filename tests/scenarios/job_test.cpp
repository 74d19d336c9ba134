// The post-mortem of a whole job: its verdict, its ranks compared, and brief logs.
#include <filesystem>

#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

// Each rank is a real process. Its steps are those of support/host.c.
class Cluster {
 public:
  Cluster(Sandbox& box, const string& name, int size) : logs(box.path(name)), box_(box), size_(size) {}

  const string logs;

  // Under `run`, which records how it ends.
  test::Run start(int rank, const Strings& command, const base::Environment& more = {}) {
    Strings arguments = {"run", "--"};
    arguments.insert(arguments.end(), command.begin(), command.end());
    return box_.tool(arguments, variables(rank, more));
  }
  test::Run preloaded(int rank, const Strings& command, const base::Environment& more = {}) {
    return box_.run_guarded(command, variables(rank, more));
  }

  test::Run ask(const string& command) const { return box_.tool({command, logs}); }
  json answer(const string& command) const { return box_.query({command}, {.logs = logs}); }
  string outcomes() const {
    const json job = answer("explain")["job"];
    Strings parts;
    for (const string name : {"failed", "stopped", "unknown", "finished", "missing_ranks"}) {
      if (!job[name].empty()) parts.push_back(name + job[name].dump());
    }
    return base::join(parts, " ");
  }

 private:
  base::Environment variables(int rank, base::Environment more) const {
    more.insert({{"RANK", std::to_string(rank)},
                 {"WORLD_SIZE", std::to_string(size_)},
                 {"TORCHGUARD_LOG_DIR", logs}});
    return more;
  }

  Sandbox& box_;
  int size_;
};

// "KIND LIBRARY[RANKS]" for each difference.
Strings oddities(const json& comparison) {
  Strings result;
  for (const json& difference : comparison["differences"]) {
    if (!difference["library"].get<std::string>().empty())
      result.push_back(difference["kind"].get<string>() + " " + difference["library"].get<string>() +
                       difference["odd_ranks"].dump());
  }
  return result;
}

string raising_library(Sandbox& box, const string& name, const string& signal) {
  return box.library(name, "int run(void) { return raise(" + signal + "); }");
}

// Its constructor gets the signal that the variable SIGNAL gives.
string slow_library(Sandbox& box) {
  return box.library("libslow.so", R"(__attribute__((constructor)) static void start(void) {
      if (getenv("SIGNAL")) raise(atoi(getenv("SIGNAL"))); })");
}

string forking_program(Sandbox& box) {
  return box.program("forker", R"(#include <sys/wait.h>
      int main(int c, char** v) { dlopen(v[1], RTLD_NOW);
        if (!fork()) { if (!dlopen(v[2], RTLD_NOW)) exit(1); if (!fork()) _exit(!dlopen("libz.so.1", RTLD_NOW)); wait(0); _exit(0); }
        wait(0); return !dlopen("libresolv.so.2", RTLD_NOW); })");
}

}  // namespace

TEST(JobVerdict, TellsTheFailedFromTheStoppedAndTheUnseen) {
  Sandbox box;
  Cluster job(box, "job", 8);
  const Strings stopped = box.calls(raising_library(box, "libstop.so", "SIGTERM"));
  job.start(0, stopped);
  job.start(1, stopped);
  job.start(2, box.host({"open", "libm.so.6", "exit", "143"}));
  job.start(3, box.host({"open", "libm.so.6", "exit", "1"}));
  job.start(4, box.host({"open", "libm.so.6", "kill"}));
  job.preloaded(5, stopped);
  job.start(6, box.host({"open", "libm.so.6"}));
  EXPECT_EQ(job.outcomes(), "failed[3,4] stopped[0,1,2] unknown[5] finished[6] missing_ranks[7]");
  const test::Run report = job.ask("explain");
  EXPECT_THAT(report.out,
              testing::ContainsRegex("^verdict: +rank 4 on [^ ]+ failed: killed by SIGKILL; no finding"));
  EXPECT_THAT(report, AllOf(Shows("ranks 0-1 on "), Shows("cannot tell which rank went first")));
  const string host = job.answer("explain")["processes"][0]["host"];
  for (const char* format : {"text", "json", "markdown", "html"}) {
    EXPECT_THAT(box.tool({"explain", "--redact", "--format", format, job.logs}),
                AllOf(Shows("rank 4 on HOST1 failed"), Not(Shows(" " + host)), Not(Shows("\"" + host + "\"")),
                      Not(Shows(">" + host + "<"))));
  }
}

TEST(JobVerdict, NamesAFindingOnceWithItsRanks) {
  Sandbox box;
  const string user = box.library("libuser.so", kUsesF, {box.library("core/libcore.so", defines_f(1))});
  Cluster job(box, "job", 10);
  for (int rank = 0; rank < 10; ++rank) {
    const bool has_it = rank == 3 || rank > 5;
    job.start(rank, box.calls(user), {{"LD_LIBRARY_PATH", has_it ? box.path("core") : ""}});
  }
  const json report = job.answer("explain");
  ASSERT_THAT(headlines(report), ElementsAre("error missing-library libcore.so"));
  EXPECT_EQ(report["findings"][0]["ranks"].dump(), "[0,1,2,4,5]");
  EXPECT_THAT(report["job"]["summary"].get<string>(),
              testing::ContainsRegex("^ranks 0-2, 4-5 on .* failed: libcore.so was not found"));
  for (const char* command : {"explain", "check"}) {
    EXPECT_THAT(box.tool({command, "--verbose", job.logs}),
                AllOf(Shows("  in: ranks 0-2, 4-5 on "), Says("10 processes are of 2 kinds")));
  }
  // What is each process's own is not taken from the first of its kind.
  for (const json& process : report["processes"]) {
    json alone = box.query({"explain"}, {.logs = process["log"]});
    EXPECT_TRUE(alone["job"].is_null());
    alone["processes"][0]["bindings"] = nullptr;
    EXPECT_EQ(alone["processes"][0], process);
  }
}

TEST(JobVerdict, ARankEndsAsItsWorkDid) {
  Sandbox box;
  Cluster job(box, "job", 5);
  const string host = base::shell_words(box.host({"open", "libm.so.6", "open", "libz.so.1"}));
  const string helper = base::shell_words(box.host({"open", "libm.so.6"}));
  const auto script = [](const string& text) { return Strings{"/bin/sh", "-c", text}; };
  job.start(0, script(host + " exit 1; " + helper));
  job.start(1, script(helper + " exit 1; " + host + "; true"));
  job.start(2, box.host({"open", "libm.so.6", "shell", helper + " exit 1; true"}));
  job.start(3, script(host + " exit 1; exit"));  // and is restarted
  job.start(3, script(host + "; exit"));
  job.start(4, script(host + " kill; exit"));
  EXPECT_EQ(job.outcomes(), "failed[0,4] finished[1,2,3]");
}

TEST(JobVerdict, NoLaterStepRestartOrJobHidesAFailure) {
  Sandbox box;
  const auto ends = [&](int status) {
    return box.host({"open", "libm.so.6", "exit", std::to_string(status)});
  };
  Cluster again(box, "again", 2), elastic(box, "elastic", 3), steps(box, "steps", 2);
  for (const int status : {3, 0}) {
    const string count = status == 0 ? "1" : "0";
    for (const int rank : {0, 1}) {
      again.start(rank, ends(rank * status));
      steps.start(rank, ends(rank * status), {{"SLURM_JOB_ID", "7"}, {"SLURM_STEP_ID", count}});
      elastic.start(rank, ends(rank * status),
                    {{"TORCHELASTIC_RESTART_COUNT", count}, {"WORLD_SIZE", status == 0 ? "2" : "3"}});
    }
  }
  EXPECT_EQ(again.outcomes(), "finished[0,1]");
  EXPECT_THAT(
      again.ask("explain"),
      AllOf(Shows("all 2 ranks finished, but rank 1 failed in an earlier attempt"), Shows("exit status 3")));
  EXPECT_EQ(elastic.outcomes(), "finished[0,1]");
  EXPECT_THAT(elastic.ask("explain"), Shows("failed in attempt 1: exit status 3"));
  EXPECT_EQ(elastic.answer("explain")["job"]["others"][0]["missing_ranks"].dump(), "[2]");
  EXPECT_THAT(elastic.ask("check"), Succeeds());
  EXPECT_EQ(steps.outcomes(), "failed[1] finished[0]");
  EXPECT_THAT(steps.ask("explain"),
              AllOf(Shows("failed in step 0: exit status 3"), Shows("all 2 ranks finished in step 1")));
  EXPECT_THAT(box.tool({"check", "--format", "junit", steps.logs}),
              AllOf(Shows("tests=\"4\""), Shows(" in step 1\"")));
  EXPECT_THAT(box.tool({"check", "--format", "junit", again.logs}), Shows("tests=\"2\""));
}

TEST(JobVerdict, ALoadThatWasOnlyUnderWayIsNoCrash) {
  Sandbox box;
  const Strings loads = box.host({"open", slow_library(box)});
  Cluster job(box, "job", 3);
  EXPECT_THAT(job.start(0, loads, {{"SIGNAL", "15"}}), Not(Says("crash-in-load")));
  EXPECT_THAT(job.ask("explain"), AllOf(Succeeds(), Shows("SIGTERM while loading libslow.so")));

  Cluster unseen(box, "unseen", 2);
  unseen.preloaded(0, loads, {{"SIGNAL", "15"}});
  EXPECT_THAT(alarms_in(unseen.answer("explain")), ElementsAre("error crash-in-load libslow.so"));
  unseen.preloaded(1, box.host({"open", "libm.so.6", "exit", "1"}));
  EXPECT_THAT(alarms_in(unseen.answer("explain")), IsEmpty());
  EXPECT_THAT(unseen.ask("explain"), Shows("no exit recorded while loading libslow.so"));

  job.preloaded(1, loads, {{"SIGNAL", "11"}});
  EXPECT_EQ(job.outcomes(), "failed[1] stopped[0] missing_ranks[2]");
  EXPECT_EQ(job.answer("explain")["findings"][0]["ranks"].dump(), "[1]");
}

TEST(JobVerdict, RunAroundTheLauncherBlamesNoLoadThatWasStopped) {
  Sandbox box;
  const string loads = "SIGNAL=15 " + base::shell_words(box.host({"open", slow_library(box)}));
  const string fails = base::shell_words(box.host({"open", "libm.so.6", "exit", "1"}));
  const auto under_run = [&](const string& name, const string& script) {
    return box.tool({"run", "--", "/bin/sh", "-c", script}, {{"TORCHGUARD_LOG_DIR", box.path(name)}});
  };
  EXPECT_THAT(under_run("alone", loads + "; exit 1"), Says("crash-in-load"));
  for (const test::Run& run : {under_run("job", "RANK=0 " + loads + "; RANK=1 " + fails + "; exit 1"),
                               under_run("stopped", loads + "; kill $$")}) {
    EXPECT_THAT(run, AllOf(Not(Succeeds()), Not(Says("crash-in-load"))));
    EXPECT_THAT(box.alarms(run), IsEmpty());
  }
}

TEST(JobDiff, ComparesARankAsFarAsItGot) {
  Sandbox box;
  const string plugin = box.library("libplugin.so", "int a;"), later = box.library("liblater.so", "int b;");
  const string stop = raising_library(box, "libstop.so", "SIGTERM");
  Cluster job(box, "job", 6);
  for (const int rank : {0, 1, 2}) job.start(rank, box.host({"open", plugin, "open", stop, "open", later}));
  job.start(3, box.host({"open", plugin, "open", stop, "call", "run"}));
  job.start(4, box.host({"open", plugin, "exit", "1"}));
  job.start(5, box.host({"open", stop, "call", "run"}));
  EXPECT_THAT(oddities(job.answer("diff")), ElementsAre("removed libplugin.so[5]"));
  EXPECT_THAT(job.ask("diff"), AllOf(Shows("5 ranks agree"), Shows("ranks 3-5 ended early")));
}

TEST(JobDiff, NamesTheStaleFileOfALoadThatWasSurvived) {
  Sandbox box;
  const string user = box.library("libuser.so", kUsesF, {box.library("good/libcore.so", defines_f(1))});
  const string stale = box.library("stale/libcore.so", "int older;");
  Cluster job(box, "job", 4);
  Strings logs;
  for (const string place : {"good", "good", "stale", "none"}) {
    job.start(static_cast<int>(logs.size()),
              box.host({"try", user, "try", "libabsent.so", "open", "libz.so.1"}),
              {{"LD_LIBRARY_PATH", box.path(place)}});
    logs.push_back(base::expand_glob(job.logs + "/*").back());
  }
  const json comparison = job.answer("diff");
  EXPECT_EQ(oddities(comparison).at(0), "changed libcore.so[2]");
  EXPECT_THAT(job.ask("diff"),
              AllOf(Shows("here: " + stale), Shows(" did not find libcore.so"), Not(Shows("libabsent"))));
  EXPECT_THAT(box.tool({"diff", logs[0], logs[2]}),
              AllOf(Shows("libcore.so is another build"), Shows("now: " + stale)));
}

TEST(JobDiff, ATruncatedCopyIsAnotherFile) {
  Sandbox box;
  const string library = box.library("libcore.so", defines_f(1));
  Cluster job(box, "job", 3);
  for (const int rank : {0, 1, 2}) {
    if (rank == 2) std::filesystem::resize_file(library, 2000);
    EXPECT_EQ(job.start(rank, box.host({"open", library})).status != 0, rank == 2);
  }
  EXPECT_THAT(oddities(job.answer("diff")), ElementsAre("changed libcore.so[2]"));
}

TEST(JobDiff, ComparesEveryRankOfTwoJobsAlsoWithoutBuildIds) {
  Sandbox box;
  const string usual = box.library("usual/libcore.so", defines_f(1), {"-Wl,--build-id=none"});
  const string other = box.library("other/libcore.so", defines_f(2), {"-Wl,--build-id=none"});
  ASSERT_EQ(std::filesystem::file_size(usual), std::filesystem::file_size(other));
  Cluster before(box, "before", 4), after(box, "after", 4), again(box, "again", 4);
  for (int rank = 0; rank < 4; ++rank) {
    before.start(rank, box.host({"open", usual}));
    after.start(rank, box.host({"open", rank == 2 ? other : usual, "open", "libz.so.1"}));
    if (rank != 1) again.start(rank, box.host({"open", usual}));
  }
  EXPECT_THAT(oddities(after.answer("diff")), ElementsAre("changed libcore.so[2]"));
  EXPECT_THAT(after.ask("explain").out,
              testing::ContainsRegex("all 4 ranks finished; rank 2 on .* has another libcore.so"));
  const string one_run = base::expand_glob(before.logs + "/*").at(0);
  for (const string& earlier : {before.logs, one_run}) {
    EXPECT_THAT(oddities(box.query({"diff", earlier}, {.logs = after.logs})),
                ElementsAre("changed libcore.so[2]", "added libz.so.1[0,1,2,3]"));
  }
  EXPECT_THAT(box.tool({"diff", before.logs, again.logs}),
              AllOf(Not(Succeeds()), Shows("rank 1 left no log in the second job")));
  // An earlier release logged only the size.
  ASSERT_THAT(box.run({"sed", "-i", R"(s/"sample":"[0-9a-f]*",//g)", one_run}), Succeeds());
  EXPECT_THAT(box.tool({"diff", one_run, before.logs}), AllOf(Succeeds(), Shows("no differences")));
}

TEST(JobCheck, RanksWithTheirOwnCachesAreAlikeUnlessARuleTellsThemApart) {
  Sandbox box;
  Cluster job(box, "job", 10), broken(box, "broken", 10);
  const string kernel = *base::read_file(box.library("kernel.so", defines_f(1)));
  for (int rank = 0; rank < 10; ++rank) {
    const string own = box.file("rank" + std::to_string(rank) + "/kernel.so", kernel);
    box.cwd = dir(own);
    job.preloaded(rank, box.host({"open", own}), {{"TRITON_CACHE_DIR", box.cwd}});
    box.file(box.cwd + "/empty.so", "");
    broken.preloaded(rank, box.host({"open", "./empty.so"}), {{"TORCHGUARD_VERBOSITY", "quiet"}});
  }
  EXPECT_THAT(box.tool({"check", "--verbose", job.logs}),
              AllOf(Succeeds(), Says("10 processes are of 1 kind")));
  EXPECT_THAT(broken.answer("check")["findings"], testing::SizeIs(10));
  box.policy("[[rule]]\nlibrary = \"kernel.so\"\nnever = \"" + box.path("rank7") + "\"");
  EXPECT_EQ(job.answer("check")["findings"].at(0)["ranks"].dump(), "[7]");
}

TEST(JobCheck, WantsEveryRankAndNoEditorsFile) {
  Sandbox box;
  Cluster job(box, "job", 3);
  for (const int rank : {0, 2}) job.start(rank, box.host({"open", "libm.so.6"}));
  const string log = base::expand_glob(job.logs + "/*").at(0);
  EXPECT_THAT(job.ask("check"), AllOf(Not(Succeeds()), Shows("rank 1 of 3 left no log")));
  EXPECT_THAT(box.tool({"check", "--format", "junit", job.logs}), Shows("<failure type=\"no-log\""));
  EXPECT_THAT(box.tool({"check", log}), Succeeds());
  EXPECT_THAT(box.tool({"check"}, {{"TORCHGUARD_LOG_DIR", job.logs}}), Succeeds());
  job.start(1, box.host({"open", "libm.so.6"}));
  box.link("job/.#" + base::base_name(log), "user@node.4242:1");
  box.file("job/.copy.jsonl", "half a");
  EXPECT_THAT(job.ask("check"), AllOf(Succeeds(), IsSilent()));
}

TEST(JobCheck, TheSizeOfABatchScriptIsNotThatOfItsTorchrun) {
  Sandbox box;
  Cluster job(box, "job", 2);
  for (const int rank : {0, 1})
    job.start(rank, box.host({"open", "libm.so.6"}), {{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}});
  EXPECT_THAT(job.ask("check"), Succeeds());
}

TEST(BriefLogs, AWorkerIsCompletedFromItsParent) {
  Sandbox box;
  const Strings command = {forking_program(box), box.torch() + "/_C.so", box.library("libdecode.so", "")};
  const test::Run whole = box.run_guarded(command),
                  brief = box.run_guarded(command, {{"TORCHGUARD_DETAIL", "brief"}});
  const Strings wholes = base::expand_glob(whole.logs + "/*"), briefs = base::expand_glob(brief.logs + "/*");
  ASSERT_THAT(briefs, testing::SizeIs(3));
  for (size_t i = 0; i < 3; ++i)
    EXPECT_EQ(box.query({"libs"}, {.logs = briefs[i]}), box.query({"libs"}, {.logs = wholes.at(i)}));
  ASSERT_THAT(box.run({"gzip", briefs[0]}), Succeeds());
  EXPECT_THAT(box.tool({"libs", briefs[2]}), AllOf(Shows("libc10.so"), Not(Shows("libresolv")), IsSilent()));

  std::filesystem::remove(briefs[0] + ".gz");
  EXPECT_THAT(box.tool({"libs", briefs[2]}),
              AllOf(Shows("libdecode.so"), Says("before its fork is not known")));
  EXPECT_THAT(box.tool({"check", brief.logs}), AllOf(Not(Succeeds()), Shows("parent is missing")));
  box.link(briefs[0], briefs[1]);  // so that it is its own parent
  EXPECT_THAT(box.tool({"libs", briefs[2]}), Says("too many ancestors"));
}

TEST(BriefLogs, GiveTheSameFindingsAndSayWhatTheyLack) {
  Sandbox box;
  const string torch = box.torch() + "/_C.so";
  box.stale_c10();
  const string gone = box.library("gone/libgone.so", defines_f(1));
  for (const string& library :
       {torch, box.library("libuser.so", kUsesF, {gone}), box.tls_library("libhog.so", 4096)}) {
    const Strings command = {forking_program(box), box.library("libfirst.so", ""), library};
    const test::Run whole = box.run_guarded(command, {{"TORCHGUARD_MODE", "warn"}});
    const test::Run brief =
        box.run_guarded(command, {{"TORCHGUARD_MODE", "warn"}, {"TORCHGUARD_DETAIL", "brief"}});
    EXPECT_THAT(whole, Says("error["));
    EXPECT_EQ(brief.err, whole.err);
    for (const char* command_name : {"explain", "check"})
      EXPECT_EQ(box.query({command_name}, brief)["findings"][0]["text"],
                box.query({command_name}, whole)["findings"][0]["text"]);
  }
  const test::Run run = box.run_guarded(box.import_torch(), {{"TORCHGUARD_DETAIL", "brief"}});
  EXPECT_THAT(box.tool({"symbols", run.logs}), FailsWith("TORCHGUARD_DETAIL=brief"));
  EXPECT_THAT(box.tool({"symbols", "--takeovers", run.logs}), Succeeds());
  EXPECT_THAT(box.tool({"why", "run", run.logs}), Shows("TORCHGUARD_DETAIL=brief"));
  EXPECT_THAT(box.tool({"diff", run.logs, run.logs}), Shows("symbols were not compared"));
}

}  // namespace torchguard::test
