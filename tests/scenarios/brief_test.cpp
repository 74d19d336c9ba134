// What keeps a cluster's logs small, and what tells builds apart in them.
#include "tests/support/sandbox.hpp"

namespace torchguard::test {

TEST(Brief, NoBindingsAreLoggedAndTheDiagnosisIsTheSame) {
  Sandbox box;
  box.torch();
  box.stale_c10();
  box.env["TORCHGUARD_MODE"] = "warn";
  const test::Run usual = box.run_guarded(box.import_torch());
  const test::Run brief = box.run_guarded(box.import_torch(), {{"TORCHGUARD_DETAIL", "brief"}});
  EXPECT_THAT(usual, FailsWith("error[wrong-library]"));
  EXPECT_EQ(brief.err, usual.err);
  EXPECT_THAT(usual.records("bindings"), Not(IsEmpty()));
  EXPECT_THAT(brief.records("bindings"), IsEmpty());
  EXPECT_EQ(brief.records("object"), usual.records("object"));
}

TEST(Brief, AForkChildNamesItsParentsLogAndWhatWasLoadedOfIt) {
  Sandbox box;
  const Strings program = {box.program("forks", R"(int main(int argc, char** argv) {
      void* closed = dlopen(argv[1], RTLD_NOW); dlopen(argv[2], RTLD_NOW); dlclose(closed);
      if (fork() == 0) _exit(!dlopen(argv[3], RTLD_NOW));
      wait(NULL); })"),
                           box.library("libclosed.so", ""), box.library("libkept.so", ""),
                           box.library("libnew.so", "")};
  const test::Run run = box.run_guarded(program, {{"TORCHGUARD_DETAIL", "brief"}});
  const json child = run.records("process").at(1);
  EXPECT_EQ(child["parent_log"], base::list_directory(run.logs).at(0));
  const int closed = run.object_named("libclosed.so")["id"];
  EXPECT_EQ(child["parent_objects"],
            (json{{{"first", 1}, {"last", closed - 1}}, {{"first", closed + 1}, {"last", closed + 1}}}));
  EXPECT_EQ(run.records("object").size(), closed + 2);
  EXPECT_FALSE(box.run_guarded(program).records("process").at(1).contains("parent_log"));
}

TEST(Brief, AForkChildOfAParentWithoutALogWritesAWholeOne) {
  Sandbox box;
  const string program = box.program("forks", R"(int main(int argc, char** argv) {
      dlopen("libm.so.6", RTLD_NOW); if (fork() == 0) _exit(!dlopen(argv[1], RTLD_NOW)); wait(NULL); })");
  test::Run run = box.run_guarded({program, box.torch() + "/_C.so"},
                                  {{"TORCHGUARD_DETAIL", "brief"}, {"TORCHGUARD_LOG_DIR", ""}});
  run.logs = box.path("home/.local/state/torchguard");
  ASSERT_THAT(run.records("process"), testing::SizeIs(1));
  EXPECT_FALSE(run.records("process")[0].contains("parent_log"));
  EXPECT_EQ(run.object_named("libm.so.6")["inherited"], true);
}

TEST(Summary, RunTouchesNoLogOfAnotherRun) {
  Sandbox box;
  const Strings program = box.host({"open", "libm.so.6"});
  const string logs = box.launch(program).logs;
  const string other = base::list_directory(logs).at(0);
  const test::Run run = box.run({"strace", "-e", "trace=%file", prefix() + "/bin/torchguard", "run", "--",
                                 program[0], program[1], program[2]},
                                {{"TORCHGUARD_LOG_DIR", logs}});
  EXPECT_THAT(run, AllOf(Says("in 1 process"), Says(base::list_directory(logs).at(1)), Not(Says(other))));
}

TEST(Sample, TellsBuildsWithoutAnIdApartHoweverTheyWereLoaded) {
  Sandbox box;
  const string one = box.library("one/libx.so", defines_f(1), {"-Wl,--build-id=none"});
  const string two = box.library("two/libx.so", defines_f(2), {"-Wl,--build-id=none"});
  const auto opened = [&](const string& path) {
    return box.run_guarded(box.host({"open", path})).object_named("libx.so");
  };
  const json first = opened(one);
  ASSERT_EQ(opened(two)["size"], first["size"]);
  EXPECT_NE(opened(two)["sample"], first["sample"]);
  EXPECT_EQ(opened(box.file("copy/libx.so", base::read_file(one).value_or("")))["sample"], first["sample"]);
  const test::Run preloaded = box.run_guarded(box.host({"open", "libm.so.6"}), {{"LD_PRELOAD", one}});
  EXPECT_EQ(preloaded.object_named("libx.so")["sample"], first["sample"]);
  EXPECT_FALSE(preloaded.object_named("libm.so.6").contains("sample"));

  const string fails =
      box.library("libuser.so", "int g(void); int run(void) { return g(); }", {one, runpath(dir(one))});
  const test::Run failed = box.run_guarded(box.host({"open", fails}));
  EXPECT_THAT(failed, FailsWith("undefined symbol"));
  EXPECT_EQ(failed.records("open").at(0)["predicted"][1]["sample"], first["sample"]);
}

}  // namespace torchguard::test
