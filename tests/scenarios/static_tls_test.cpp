#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

constexpr const char* kNoRoom = "cannot allocate memory in static TLS block";

json static_tls_of(const Run& run) { return run.records("result").back()["static_tls"]; }

bool is_aarch64(const Run& run) { return run.records("process").at(0)["arch"] == "aarch64"; }

}  // namespace

TEST(StaticTls, NamesWhoUsedTheSpaceAndBothFixesFix) {
  Sandbox box;
  const string small = box.tls_library("b/libsmall.so", 136);
  const Strings program = box.host({"open", box.tls_library("a/libhog.so", 1600), "open",
                                    box.library("c/ext.so", "", {small, runpath(dir(small))})});
  EXPECT_THAT(box.run(program), FailsWith(string("libsmall.so: ") + kNoRoom));
  const test::Run run = box.run_guarded(program);
  EXPECT_THAT(run, AllOf(Says("libsmall.so needs 136 bytes of static TLS; "), Says("libhog.so (1600 bytes)"),
                         Says("c/ext.so")));
  const json finding = box.finding(run, "static-tls", small);
  box.expect_fix(run, finding);
  if (run.records("process").at(0)["loader"].contains("tls_tunables")) box.expect_fix(run, finding, 1);
}

TEST(StaticTls, FreeSpaceIsRightAndTheGuardTakesNone) {
  Sandbox box;
  const json area = static_tls_of(box.run_guarded(box.calls(box.tls_library("libhuge.so", 8192))));
  const int free = area["free"];
  const int doubt = area.contains("exact") ? 0 : 80;
  const Strings fits = box.calls(box.tls_library("libfits.so", (free - doubt) / 16 * 16));
  EXPECT_THAT(box.unchanged(fits), Prints("1"));
  const Strings too_large = box.calls(box.tls_library("libover.so", free + doubt + 1));
  EXPECT_THAT(box.run(too_large), FailsWith(kNoRoom));
  EXPECT_THAT(box.run_guarded(too_large), FailsWith(kNoRoom));
}

TEST(StaticTls, TheSpaceWasTakenWithinTheSameLoad) {
  Sandbox box;
  const string victim = box.tls_library("libvictim.so", 1200);
  const string root = box.library(
      "libroot.so", "",
      {victim, box.tls_library("libhog.so", 1200), box.tls_library("libnext.so", 16), runpath("$ORIGIN")});
  EXPECT_THAT(box.run(box.host({"open", root})), FailsWith(string("libvictim.so: ") + kNoRoom));
  const test::Run run = box.run_guarded(box.host({"open", root}));
  EXPECT_THAT(run, Says("libhog.so (1200 bytes)"));
  box.expect_fix(run, box.finding(run, "static-tls", victim));
}

TEST(StaticTls, OverAligned) {
  Sandbox box;
  const string library = box.library(
      "libaligned.so",
      "static __thread char block[8] __attribute__((aligned(256))); int run(void) { return ++block[0]; }",
      {"-ftls-model=initial-exec"});
  EXPECT_THAT(box.run(box.calls(library)), FailsWith(kNoRoom));
  const test::Run run = box.run_guarded(box.calls(library));
  EXPECT_THAT(run, AllOf(Says("aligned to 256"), Not(Says("GLIBC_TUNABLES"))));
  box.expect_fix(run, box.finding(run, "static-tls", library));
}

TEST(StaticTls, AlreadyUsedDynamically) {
  Sandbox box;
  const bool aarch64 = is_aarch64(box.run_guarded(box.host({"try", "libm.so.6"})));
  const string owner = box.library("libowner.so", "__thread int value; int run(void) { return ++value; }",
                                   {aarch64 ? "-mtls-dialect=trad" : "-O0"});
  const string user = box.library("libuser.so", "extern __thread int value; int run(void) { return value; }",
                                  {"-ftls-model=initial-exec", owner, runpath("$ORIGIN")});
  const Strings program = box.host({"open", owner, "call", "run", "open", user});
  EXPECT_THAT(box.run(program), FailsWith(string("libowner.so: ") + kNoRoom));
  const test::Run run = box.run_guarded(program);
  EXPECT_THAT(run, Says("already in use dynamically"));
  box.expect_fix(run, box.finding(run, "static-tls", owner));
}

// The usual libgomp failure on aarch64, where ordinary TLS uses descriptors.
TEST(StaticTls, DescriptorsUsedUpTheSurplus) {
  Sandbox box;
  const test::Run probe = box.run_guarded(box.host({"try", "libm.so.6"}));
  const bool has_budget = probe.records("process").at(0)["loader"].contains("tls_tunables");
  const Strings dialect = {"-ftls-model=global-dynamic",
                           is_aarch64(probe) ? "-mtls-dialect=desc" : "-mtls-dialect=gnu2"};
  const string gomp = box.tls_library("libgomp-a34b3233.so.1", has_budget ? 1400 : 136);
  const Strings program =
      box.host({"open", box.tls_library("libordinary.so", has_budget ? 480 : 1600, dialect), "open", gomp});
  EXPECT_THAT(box.run(box.calls(gomp)), Prints("1"));
  EXPECT_THAT(box.run(program), FailsWith(kNoRoom));
  const test::Run run = box.run_guarded(program);
  EXPECT_THAT(run, Says("libordinary.so ("));
  box.expect_fix(run, box.finding(run, "static-tls", gomp));
}

TEST(StaticTls, TooManyModules) {
  Sandbox box;
  Strings steps;
  for (int i = 0; i < 16; ++i)
    steps.insert(steps.end(), {"open", box.tls_library("lib" + std::to_string(i) + ".so", 8)});
  const string threaded = box.library("libthread.so", R"(#include <pthread.h>
      static void* idle(void* unused) { pause(); return 0; } int run(void) { pthread_t t; return pthread_create(&t, 0, idle, 0); })",
                                      {"-pthread"});
  steps.insert(steps.begin(), {"open", threaded, "call", "run"});
  const test::Run plain = box.run(box.host(steps));
  if (plain.status == 0) GTEST_SKIP() << "this loader has no DTV limit; upstream dropped it in glibc 2.22";
  EXPECT_THAT(plain, FailsWith("cannot load any more object with static TLS"));
  EXPECT_THAT(box.run_guarded(plain.argv),
              AllOf(Says("[static-tls]"), Says("no slot left"), Says("LD_PRELOAD")));
}

TEST(StaticTls, TooManyModulesInALogOfAnOldLoader) {
  Sandbox box;
  const string library = box.tls_library("liblate.so", 8192);
  string log;
  for (json record : box.run_guarded(box.calls(library)).records()) {
    if (record.contains("error")) record["error"] = "dlopen: cannot load any more object with static TLS";
    if (record["type"] != "finding") log += record.dump() + "\n";
  }
  EXPECT_THAT(
      box.tool({"explain", box.file("old.jsonl", log)}),
      AllOf(Shows("liblate.so needs 8192 bytes"), Shows("no slot left"), Shows("LD_PRELOAD=" + library)));
}

TEST(Jemalloc, LoadedLateIsExplainedWithItsCallStack) {
  Sandbox box;
  const string jemalloc = system_library("libjemalloc.so.2");
  const Strings program = box.host({"open", box.library(box.site + "/torchvision/_C.so", "", {jemalloc})});
  EXPECT_THAT(box.run(program), FailsWith(kNoRoom));
  const test::Run run = box.run_guarded(program);
  const json finding = box.finding(run, "static-tls", jemalloc.substr(4));
  EXPECT_EQ(finding["stack"].at(0), "main in host");
  box.expect_fix(run, finding);
}

TEST(Jemalloc, AModuleThatCannotBePreloadedIsNotOfferedAsAPreload) {
  Sandbox box;
  const string module = box.library("ext.so",
                                    "extern int Py_Version; static __thread char block[4096]; int run(void) "
                                    "{ return block[0] + Py_Version; }",
                                    {"-ftls-model=initial-exec"});
  const Strings program = {kPython, "-c", "import ctypes; ctypes.CDLL('" + module + "')"};
  EXPECT_THAT(box.run(program), FailsWith(kNoRoom));
  const test::Run run = box.run_guarded(program);
  EXPECT_THAT(run, Not(Says("LD_PRELOAD")));
  box.expect_fix(run, box.finding(run, "static-tls", module));
}

}  // namespace torchguard::test
