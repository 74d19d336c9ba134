// Directories of logs as jobs really leave them.

#include "tests/support/sandbox.hpp"

namespace torchguard::test {

TEST(LogDirectory, AFifoAndLinksDoNoHarm) {
  Sandbox box;
  const test::Run run = box.run_guarded(box.host({"open", "libm.so.6"}));
  mkfifo(box.path("logs/pipe.jsonl").c_str(), 0600);
  box.link("logs/latest", run.logs);
  box.link("logs/latest.jsonl", base::expand_glob(run.logs + "/*").at(0));
  EXPECT_THAT(box.tool({"check", box.path("logs")}), AllOf(Succeeds(), Shows("1 process ")));
}

TEST(LogDirectory, ALogThatSwellsIsRefused) {
  Sandbox box;
  const test::Run run = box.run_guarded(box.host({"open", "libm.so.6"}));
  string line = R"({"type":"open","id":9,"predicted":[{})";
  for (int i = 0; i < 900'000; ++i) line += ",{}";
  const string bomb =
      box.file(run.logs + "/bomb.jsonl", run.records("process").at(0).dump() + "\n" + line + "]}\n");
  ASSERT_THAT(box.run({"gzip", bomb}), Succeeds());
  for (const string& argument : {bomb + ".gz", run.logs})
    EXPECT_THAT(box.tool({"explain", argument}),
                AllOf(testing::Field(&test::Run::status, 2), Says("too large to read")));
}

TEST(LogDirectory, CheckDoesNotTakeAnOlderRunForOneThatLeftNoLog) {
  Sandbox box;
  box.env["TORCHGUARD_LOG_DIR"] = box.path("logs");
  const Strings good = {"run", "--", box.host({})[0], "open", "libm.so.6"};
  box.tool(good);
  EXPECT_THAT(box.tool({"check"}), Succeeds());
  box.tool(good, {{"TORCHGUARD_MODE", "off"}});
  EXPECT_THAT(box.tool({"check"}), AllOf(Not(Succeeds()), Shows("the latest run left no log")));
  box.tool(good);
  EXPECT_THAT(box.tool({"check"}), Succeeds());
}

TEST(LogDirectory, ForkedWorkersPruneItAndSpareTheirIdleParent) {
  Sandbox box;
  const string logs = box.path("home/.local/state/torchguard");
  const string host = box.program("job", R"(#include <sys/wait.h>
      int main(int c, char** v) { dlopen(v[1], RTLD_NOW); if (system(v[2])) return 1;
        for (int i = 0; i < 150; ++i) { if (!fork()) _exit(!dlopen(v[1], RTLD_NOW)); wait(0); } })");
  const string fill =
      "cd " + logs + " && seq -f '9%015g-far-1.jsonl' 1500 | xargs touch && touch -d yesterday *";
  const test::Run run = box.run({host, box.library("libtorch_x.so", ""), fill}, {{"LD_PRELOAD", shim()}});
  EXPECT_THAT(run, AllOf(Succeeds(), IsSilent()));
  EXPECT_THAT(base::expand_glob(logs + "/*-far-*"), testing::SizeIs(1024));
  EXPECT_THAT(base::expand_glob(logs + "/1*"), testing::SizeIs(151));
}

TEST(LogDirectory, MostProcessesNeverListIt) {
  Sandbox box;
  for (int i = 1000; i < 3000; ++i)
    box.file("home/.local/state/torchguard/170000000000" + std::to_string(i) + "-h-1.jsonl", "");
  const Strings program = {"strace",        "-E",   "LD_PRELOAD=" + shim(),
                           box.host({})[0], "open", box.library("libtorch_x.so", "")};
  EXPECT_THAT(box.run(program), Says("-h-1.jsonl"));
  EXPECT_THAT(box.run(program), AllOf(Succeeds(), Not(Says("-h-1.jsonl"))));
}

TEST(Ranks, AreSeenWhenSetAfterTheStartOrUnderAnOuterRank) {
  Sandbox box;
  box.library("usual/libx.so", "int a;");
  box.library("odd/libx.so", "int b, c;");
  const string host = box.program(
      "worker",
      R"(int main(int c, char** v) { dlopen("libx.so", RTLD_NOW); for (int i = 1; i < c; ++i) putenv(strdup(v[i])); })",
      {"-include", "string.h"});
  for (const string job : {"late", "outer"}) {
    for (const string rank : {"0", "1", "2"}) {
      base::Environment variables = {{"TORCHGUARD_LOG_DIR", box.path(job)},
                                     {"LD_LIBRARY_PATH", box.path(rank == "2" ? "odd" : "usual")},
                                     {"SLURM_PROCID", "0"}};
      if (job == "outer") variables.insert({{"RANK", "0"}, {"WORLD_SIZE", "1"}, {"PMI_RANK", rank}});
      box.run_guarded(job == "late" ? Strings{host, "RANK=" + rank, "WORLD_SIZE=3"} : Strings{host},
                      variables);
    }
    EXPECT_THAT(box.tool({"diff", box.path(job)}), Shows("2 ranks agree; rank 2 on")) << job;
  }
}

TEST(Redaction, FindsTheUserWithoutTheVariable) {
  Sandbox box;
  const test::Run run = box.run_guarded(box.host({"open", "libm.so.6"}),
                                        {{"HOME", "/gpfs/people/wren"}, {"PYTHONPATH", "/scratch/wren/src"}});
  EXPECT_THAT(box.tool({"explain", "--format", "markdown", run.logs}), Shows("wren"));
  EXPECT_THAT(box.tool({"explain", "--redact", "--format", "markdown", run.logs}),
              AllOf(Shows("/scratch/USER/src"), Not(Shows("wren"))));
}

}  // namespace torchguard::test
