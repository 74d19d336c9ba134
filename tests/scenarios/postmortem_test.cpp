// Reading logs afterwards, elsewhere, and by the job.
#include <filesystem>

#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

Strings kinds_and_names(const json& comparison) {
  Strings result;
  for (const json& difference : comparison["differences"]) {
    result.push_back(difference["kind"].get<string>() + " " + difference["library"].get<string>() +
                     difference["variable"].get<string>());
  }
  return result;
}

}  // namespace

TEST(Why, RetellsASearchWithoutTheLibraries) {
  Sandbox box;
  box.torch();
  const string stale = box.stale_c10();
  box.env["LD_LIBRARY_PATH"] =
      box.path("empty") + ":" + dir(box.link("broken/libc10.so", "gone")) + ":" + dir(stale);
  const test::Run redirected = box.run_guarded(box.import_torch());
  const test::Run failed = box.run_guarded(box.import_torch(), {{"TORCHGUARD_MODE", "warn"}});
  std::filesystem::remove_all(box.site);
  std::filesystem::remove(stale);
  const auto outcomes = [&](const test::Run& run) {
    Strings result;
    const json answer = box.query({"why", "libc10.so"}, run);
    for (const json& candidate : answer["answers"][0]["libraries"][0]["candidates"]) {
      if (candidate["outcome"] != "not-reached")
        result.push_back(candidate["outcome"].get<string>() + " " + candidate["source"].get<string>());
    }
    return result;
  };
  EXPECT_THAT(outcomes(redirected),
              ElementsAre("absent LD_LIBRARY_PATH", "dangling LD_LIBRARY_PATH", "forbidden LD_LIBRARY_PATH",
                          "chosen RUNPATH of libtorch_cpu.so"));
  EXPECT_THAT(outcomes(failed), ElementsAre("absent LD_LIBRARY_PATH", "dangling LD_LIBRARY_PATH",
                                            "chosen LD_LIBRARY_PATH", "hidden RUNPATH of libtorch_cpu.so"));
  box.finding(failed, "wrong-library", stale);
  EXPECT_THAT(box.tool({"explain", failed.logs}), Shows("not all of the libraries are on this machine"));
  EXPECT_THAT(box.tool({"why", "libc1O.so", failed.logs}), FailsWith("did you mean libc10.so"));
}

TEST(Why, FindsASymbolByAnyOfItsNames) {
  Sandbox box;
  const string first = box.library("custom/libcust_opapi.so", defines_c10(1));
  const string second = box.library("cann/libopapi.so", defines_c10(2));
  const string user =
      box.library("libops.so", uses_c10(), {first, second, runpath(dir(first) + ":" + dir(second))});
  const test::Run run = box.run_guarded(box.calls(user));
  for (const char* name :
       {"_ZN3c1011StorageImpl17release_resourcesEv", "c10::StorageImpl::release_resources()",
        "release_resources", "c10::*::release_*"}) {
    EXPECT_THAT(box.tool({"why", name, run.logs}), AllOf(Shows("provided by: " + first + "\n    for " + user),
                                                         Shows("also defined in: " + second)))
        << name;
  }
  EXPECT_THAT(box.tool({"why", "c10::StorageImpl::relase_resources", run.logs}),
              FailsWith("did you mean c10::StorageImpl::release_resources"));
}

TEST(Diff, PutsTheLikeliestCauseFirst) {
  Sandbox box;
  const string torch = box.torch();
  const test::Run good = box.run_guarded(box.import_torch());
  EXPECT_THAT(box.tool({"diff", good.logs, box.run_guarded(box.import_torch()).logs}),
              AllOf(Succeeds(), Shows("no differences")));
  box.library(torch + "/_C.so", "int rebuilt;", {torch + "/lib/libtorch_cpu.so", runpath("$ORIGIN/lib")});
  box.stale_c10();
  const test::Run bad = box.run_guarded(box.import_torch(), {{"TORCHGUARD_MODE", "warn"}});
  EXPECT_THAT(kinds_and_names(box.query({"diff", good.logs}, bad)),
              ElementsAre("changed libc10.so", "changed torch/_C.so", "variable LD_LIBRARY_PATH"));
  EXPECT_EQ(box.tool({"diff", good.logs, bad.logs}).status, 1);
}

TEST(Diff, SeesANewProviderAndIgnoresANewPrefix) {
  Sandbox box;
  const string torch = box.torch();
  const test::Run good = box.run_guarded(box.import_torch());
  const test::Run taken = box.run_guarded(
      box.host({"global", box.library("libtaker.so", defines_c10(2)), "open", torch + "/_C.so"}));
  EXPECT_THAT(kinds_and_names(box.query({"diff", good.logs}, taken)),
              ElementsAre("provider libtaker.so", "added libtaker.so"));
  std::filesystem::rename(box.path("venv"), box.path("moved"));
  box.site = box.env["PYTHONPATH"] = box.path("moved/lib/site-packages");
  EXPECT_THAT(box.tool({"diff", good.logs, box.run_guarded(box.import_torch()).logs}),
              AllOf(Succeeds(), Shows("moved from " + box.path("venv"))));
}

TEST(Diff, NamesTheOddRankUnderEachLauncher) {
  for (const auto& [rank, size] : {std::pair{"RANK", "WORLD_SIZE"},
                                   {"SLURM_PROCID", "SLURM_NTASKS"},
                                   {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}}) {
    Sandbox box;
    const string torch = box.torch();
    box.env["TORCHGUARD_LOG_DIR"] = box.path("job");
    const auto start = [&](const Strings& program, base::Environment more) {
      more["TORCHGUARD_LOG_DIR"] = box.path("job");
      return box.run_guarded(program, more);
    };
    start(box.host({"open", "libz.so.1"}),
          {{"SLURM_PROCID", string(rank) == "SLURM_PROCID" ? "" : "0"}});  // the launcher
    for (const int number : {0, 1, 2, 4, 3}) {
      if (number == 3) box.library(torch + "/lib/libc10.so", defines_c10(2));
      for (int worker = 0; worker <= number % 2; ++worker)
        start(box.import_torch(), {{rank, std::to_string(number)}, {size, "6"}});
    }
    const test::Run run = box.tool({"diff", box.path("job")});
    EXPECT_EQ(run.status, 1);
    EXPECT_THAT(run.out, testing::ContainsRegex(
                             "^4 ranks agree; rank 3 on [^ ]+ has another libc10.so; rank 5 left no log\n"));
  }
}

TEST(Check, JudgesLogsAgainstAnotherPolicyWithoutTheLibraries) {
  Sandbox box;
  box.torch();
  const test::Run good = box.run_guarded(box.import_torch());
  box.stale_c10(defines_c10(2));
  const test::Run bad = box.run_guarded(
      box.import_torch(), {{"TORCHGUARD_POLICY", box.file("none.toml", "version = 1\npresets = []")}});
  std::filesystem::remove_all(box.site);
  std::filesystem::remove_all(box.path("usr"));
  for (const string& clause :
       {string("from = \"${TORCH}/lib\""), "never = \"" + box.path("usr/*/aicpu_kernels") + "\""}) {
    box.policy("[[rule]]\nlibrary = \"libc10.so\"\nreason = \"a <b> & c\"\n" + clause);
    EXPECT_THAT(box.tool({"check", good.logs}), AllOf(Succeeds(), Shows("passed")));
    const test::Run report = box.tool({"check", "--format", "junit", bad.logs});
    EXPECT_EQ(report.status, 1);
    EXPECT_THAT(
        box.run(
            {kPython, "-c",
             "import sys, xml.etree.ElementTree as E; print(E.parse(sys.argv[1]).find('.//failure').text)",
             box.file("r.xml", report.out)}),
        Shows("a <b> & c"));
  }
  const test::Run empty = box.tool({"check", "--format", "junit", box.cwd});
  EXPECT_EQ(empty.status, 1);
  EXPECT_THAT(empty, Shows("<failure type=\"no-log\""));
}

TEST(Explain, NamesStayTextAndRedactionHidesThePerson) {
  Sandbox box;
  box.env["USER"] = "wangfang";
  const string hostile = box.tls_library("home/wangfang/<script>```\x1b[31m\xff'$(boom)/liballoc.so", 4096);
  const test::Run run = box.run_guarded(box.calls(hostile));
  EXPECT_THAT(run, AllOf(Says("[static-tls]"), Says("GLIBC_TUNABLES")));
  const string host = run.records("process").at(0)["host"];
  for (const char* format : {"text", "json", "markdown", "html"}) {
    EXPECT_THAT(box.tool({"explain", "--redact", "--format", format, run.logs}),
                AllOf(Shows("liballoc.so"), Shows("~/USER/"), Not(Shows("\x1b")), Not(Shows("\xff")),
                      Not(Shows("wangfang")), Not(Shows(box.path("home"))), Not(Shows(" on " + host))))
        << format;
  }
  EXPECT_THAT(box.tool({"explain", "--format", "html", run.logs}),
              AllOf(Shows("&lt;script&gt;```"), Not(Shows("<script>`"))));
  EXPECT_THAT(box.tool({"explain", "--format", "markdown", run.logs}), Shows("````text"));
}

TEST(Explain, AFixWithAnOddPathIsSafeInAShell) {
  Sandbox box;
  const string library = box.tls_library("it's;`boom`&\x1b\xff/liballoc.so", 4096);
  const test::Run run = box.run_guarded(box.calls(library));
  const size_t start = run.err.find("export LD_PRELOAD=");
  ASSERT_NE(start, string::npos) << run.err;
  const string fix = run.err.substr(start, run.err.find('\n', start) - start);
  EXPECT_THAT(box.run({"bash", "-c", fix + "\n\"$@\"", "sh", run.argv[0], "open", library, "call", "run"}),
              Prints("1"));
}

TEST(Explain, AKilledProcessLeavesALogThatNamesTheLoad) {
  Sandbox box;
  const string hungry =
      box.library("libhungry.so", "__attribute__((constructor)) static void start(void) { raise(SIGKILL); }");
  box.finding(box.run_guarded(box.calls(hungry)), "crash-in-load", hungry);
  EXPECT_THAT(box.alarms(box.run_guarded(box.host({"open", "libm.so.6", "kill"}))), IsEmpty());
}

TEST(Explain, TheDefaultIsTheLatestRunWithItsChildren) {
  Sandbox box;
  box.env["TORCHGUARD_LOG_DIR"] = box.path("logs");
  box.run(box.host({"open", "libz.so.1"}), {{"LD_PRELOAD", shim()}});
  box.run(box.host({"open", "libm.so.6", "shell", "exec " + box.path("bin/host") + " open libresolv.so.2"}),
          {{"LD_PRELOAD", shim()}});
  EXPECT_THAT(box.tool({"libs"}),
              AllOf(Shows("libm.so.6"), Shows("libresolv.so.2"), Not(Shows("libz.so.1"))));
}

TEST(Explain, ADirectoryWithAStrayFileIsStillRead) {
  Sandbox box;
  const test::Run run = box.run_guarded(box.host({"open", "libm.so.6"}));
  box.file(run.logs + "/metrics.jsonl", "{\"loss\": 0.1}\n");
  EXPECT_THAT(box.tool({"explain", run.logs}),
              AllOf(Succeeds(), Shows("metrics.jsonl is not a torchguard log")));
  EXPECT_EQ(box.tool({"check", run.logs}).status, 1);
}

TEST(Timeline, IsChromeTraceJsonWithNestedLoads) {
  Sandbox box;
  const string inner =
      box.library("libinner.so", "__attribute__((constructor)) static void start(void) { usleep(20000); }");
  const string outer =
      box.library("libouter.so", "__attribute__((constructor)) static void start(void) { dlopen(\"" + inner +
                                     "\", RTLD_NOW); }");
  const json events = box.query({"timeline"}, box.run_guarded(box.host({"open", outer})))["traceEvents"];
  ASSERT_EQ(events.size(), 3);
  EXPECT_EQ(events[0]["ph"], "M");
  EXPECT_EQ(events[2]["name"], "libinner.so");
  EXPECT_GE(events[2]["dur"], 20000);
  EXPECT_LE(events[1]["ts"], events[2]["ts"]);
  EXPECT_GE(events[1]["ts"].get<int>() + events[1]["dur"].get<int>(),
            events[2]["ts"].get<int>() + events[2]["dur"].get<int>());
}

TEST(Samples, FilesOfEachReleasedFormatOpenWhole) {
  Sandbox box;
  const Strings directories = base::expand_glob(source_file("tests/samples/format-*"));
  ASSERT_THAT(directories, Not(IsEmpty()));
  for (const string& directory : directories) {
    for (const string& policy : base::expand_glob(directory + "/*.toml"))
      EXPECT_THAT(box.tool({"policy", "check", policy}), Succeeds());
    for (const string& log : base::expand_glob(directory + "/*.jsonl")) {
      EXPECT_THAT(box.tool({"libs", log}), AllOf(Succeeds(), Shows("libc.so.6"), IsSilent())) << log;
      EXPECT_THAT(box.tool({"explain", log}),
                  Shows(base::replace_all(base::base_name(log), ".jsonl", "") + "]"))
          << log;
    }
  }
}

TEST(Samples, RecordsAndKeysThatWereAddedToFormat1KeepTheirMeaning) {
  Sandbox box;
  const string samples = source_file("tests/samples/format-1-42ded9d/");
  EXPECT_THAT(
      box.tool({"explain", samples + "redirected.jsonl"}),
      AllOf(Succeeds(), Shows("rank 3 on node01"), Shows("libloud.so was kept out of the global scope")));
  EXPECT_THAT(box.tool({"explain", samples + "missing-library.jsonl"}),
              AllOf(Shows("error[missing-library]: libgone.so.1"), Shows("sick 2.1 (_C.so)"),
                    Shows("note[missing-library]: libextra.so.2")));
  EXPECT_THAT(box.tool({"libs", "sick", samples + "redirected.jsonl"}), Says("neither a log, nor a package"));
  EXPECT_THAT(box.tool({"libs", "loud", samples + "redirected.jsonl"}), Shows("libloud.so"));
  EXPECT_THAT(box.tool({"policy", "show", samples + "policy.toml"}),
              AllOf(Shows("static_tls: 8192"), Shows("scope    local"), Shows("ignore: missing-library")));
}

}  // namespace torchguard::test
