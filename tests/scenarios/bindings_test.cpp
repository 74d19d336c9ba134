#include "tests/support/sandbox.hpp"

namespace torchguard::test {

TEST(Bindings, EveryKindOfRelocationMatchesTheLoader) {
  Sandbox box;
  const string first = box.library("libfirst.so", "int shared(void) { return 1; } int copied = 1;");
  const string second = box.library("libsecond.so", R"(
      int shared(void) { return 2; } int data, other; __thread int dynamic_tls, fixed_tls;
      int called(void) { return shared(); } int never_called(void) { return 0; }
      static void* pick(void) { return called; } int picked(void) __attribute__((ifunc("pick")));)");
  const string user = box.library("libuser.so", R"(
      #include <time.h>
      extern int data, absent __attribute__((weak)); int* changed = &data; int called(void), never_called(void), picked(void);
      extern __thread int dynamic_tls; extern __thread int fixed_tls __attribute__((tls_model("initial-exec")));
      __attribute__((constructor)) static void start(void) { static int own; changed = &own; }
      int run(void) { return (time(0) ? called() + picked() : never_called()) + dynamic_tls + fixed_tls + !!&absent; })",
                                  {second, runpath("$ORIGIN"), "-Wl,-z,lazy"});
  const string program = box.program("probe", R"(extern int copied;
      int main(int argc, char** argv) { return ((int (*)(void))dlsym(dlopen(argv[1], RTLD_LAZY), "run"))() - 2 * copied; })",
                                     {first, "-no-pie", "-fno-pie", rpath(box.root)});
  const test::Run run = box.run_guarded(
      {program, user},
      {{"TORCHGUARD_DETAIL", "all"}, {"LD_DEBUG", "bindings"}, {"LD_DEBUG_OUTPUT", box.path("debug")}});
  ASSERT_THAT(run, Succeeds());
  std::set<Binding> truth = Sandbox::loader_bindings(box.path("debug"), program);
  std::set<Binding> logged = box.logged_bindings(run);
  // The loader also looks up malloc and the vDSO for itself.
  const auto is_not_ours = [&](const Binding& binding) {
    const auto& [from, symbol, to] = binding;
    return !from.starts_with(box.root) || from.starts_with(box.cwd) ||
           (from == program && symbol != "copied");
  };
  std::erase_if(truth, is_not_ours);
  std::erase_if(logged, is_not_ours);
  EXPECT_EQ(logged, truth);
  EXPECT_THAT(logged,
              testing::IsSupersetOf({Binding{second, "shared", first}, Binding{user, "fixed_tls", second},
                                     Binding{user, "data", second}}));
  EXPECT_FALSE(logged.contains({user, "never_called", second}));
}

TEST(Bindings, LazySlotsAreReadBeforeTheirObjectIsUnloaded) {
  Sandbox box;
  const string provider = box.library("libprovider.so", defines_f(1));
  const string user = box.library("libuser.so", kUsesF, {provider, runpath("$ORIGIN"), "-Wl,-z,lazy"});
  EXPECT_TRUE(box.logged_bindings(box.run_guarded(box.host({"lazy", user, "call", "run", "close", "kill"})))
                  .contains({user, "f", provider}));
}

TEST(Bindings, DetailDecidesWhichHaveNames) {
  Sandbox box;
  const string provider = box.library("libprovider.so", defines_f(1));
  const string user =
      box.library("libuser.so", "int f(void); int own(void) { return f(); } int run(void) { return own(); }",
                  {provider, runpath("$ORIGIN")});
  for (const auto& [detail, between, within] :
       {std::tuple{"libraries", false, false}, {"symbols", true, false}, {"all", true, true}}) {
    const test::Run run = box.run_guarded(box.calls(user), {{"TORCHGUARD_DETAIL", detail}});
    const std::set<Binding> logged = box.logged_bindings(run);
    EXPECT_EQ(logged.contains({user, "f", provider}), between) << detail;
    EXPECT_EQ(logged.contains({user, "own", user}), within) << detail;
    EXPECT_THAT(box.tool({"symbols", run.logs}), Shows(user + " -> " + provider + ": 1 symbol")) << detail;
  }
}

}  // namespace torchguard::test
