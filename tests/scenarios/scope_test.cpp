// A rule's `scope`. Two libraries define f(), and the user of the second prints whose it got.
#include "tests/support/sandbox.hpp"

namespace torchguard::test {

class Scopes : public testing::Test {
 protected:
  void set_scope(const string& library, const string& scope) const {
    box.policy("[[rule]]\nlibrary = '" + library + "'\nscope = '" + scope + "'\n");
  }
  Strings after_global(const string& library) {
    return box.host({"global", library, "open", user, "call", "run"});
  }

  Sandbox box;
  string loud = box.library("loud/libloud.so", defines_f(1));
  string own = box.library("user/libown.so", defines_f(2));
  string user = box.library("user/libuser.so", kUsesF, {own, runpath("$ORIGIN")});
};

TEST_F(Scopes, LocalKeepsALibraryOutOfTheGlobalScopeAndIsLogged) {
  set_scope("libloud.so", "local");
  EXPECT_THAT(box.run(after_global(loud)), Prints("1"));
  const test::Run run = box.run_guarded(after_global(loud));
  EXPECT_THAT(run, Prints("2"));
  const json decision = run.records("decision").at(0);
  EXPECT_EQ(decision["action"], "rescoped");
  EXPECT_EQ(decision["scope"], "local");
}

TEST_F(Scopes, BothReachADependency) {
  const Strings program = after_global(box.library("loud/libtop.so", "", {loud, runpath("$ORIGIN")}));
  EXPECT_THAT(box.run(program), Prints("1"));
  set_scope("libloud.so", "local");
  EXPECT_THAT(box.run_guarded(program), Prints("2"));
  set_scope("libown.so", "isolated");
  EXPECT_THAT(box.run_guarded(program), Prints("2"));
}

TEST_F(Scopes, ABareNameIsStillSearchedOnItsCallersRunpath) {
  const string caller = box.library("libcaller.so", R"(int run(void) {
      void* loud = dlopen("libloud.so", RTLD_NOW | RTLD_GLOBAL);
      void* user = dlopen("libuser.so", RTLD_NOW);
      return loud && user ? ((int (*)(void))dlsym(user, "run"))() : -1; })",
                                    {runpath("$ORIGIN/loud:$ORIGIN/user"), "-ldl"});
  EXPECT_THAT(box.run(box.calls(caller)), Prints("1"));
  set_scope("libloud.so", "local");
  EXPECT_THAT(box.run_guarded(box.calls(caller)), Prints("2"));
  set_scope("libuser.so", "isolated");
  EXPECT_THAT(box.run_guarded(box.calls(caller)), Prints("2"));
}

TEST_F(Scopes, LocalHoldsAgainstALaterPromotion) {
  const Strings program = box.host({"open", loud, "global", loud, "open", user, "call", "run"});
  set_scope("libloud.so", "local");
  EXPECT_THAT(box.run(program), Prints("1"));
  EXPECT_THAT(box.run_guarded(program), Prints("2"));
}

TEST_F(Scopes, WarnChangesNothingAndCheckTellsTheRunsApart) {
  set_scope("libloud.so", "local");
  const test::Run warned = box.run_guarded(after_global(loud), {{"TORCHGUARD_MODE", "warn"}});
  EXPECT_THAT(warned, AllOf(Prints("1"), Says("warning[policy-violation]")));
  EXPECT_EQ(box.tool({"check", warned.logs}).status, 1);
  EXPECT_THAT(box.tool({"check", box.run_guarded(after_global(loud)).logs}), Succeeds());
}

TEST_F(Scopes, AStartUpLibraryIsOutOfReachAndThatIsSaid) {
  set_scope("libloud.so", "local");
  EXPECT_THAT(box.run_guarded(box.calls(user), {{"LD_PRELOAD", loud}}),
              AllOf(Prints("1"), Says("it came with the program")));
}

}  // namespace torchguard::test
