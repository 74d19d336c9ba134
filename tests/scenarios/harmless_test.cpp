// Rules that stay with their package, a shim that leaves nothing behind, and files that cannot be read.
#include <filesystem>

#include "tests/support/scanned_venv.hpp"

namespace torchguard::test {
namespace {

TEST(RuleFor, HoldsForItsPackageAtAnyDepthAndForNoOther) {
  Sandbox box;
  const string good = box.library("good/libf.so", defines_f(2));
  box.env["LD_LIBRARY_PATH"] = dir(box.library("other/libf.so", defines_f(1))) + ":" + box.path("shared");
  const string middle = box.library("shared/libmiddle.so", kUsesF, {good});
  const string ours = box.library("ours/libtop.so", "", {middle}),
               theirs = box.library("theirs/libtop.so", "", {middle});
  box.policy("[[rule]]\nlibrary = 'libf.so'\nfor = '../ours'\nfrom = '../good'\n");
  EXPECT_THAT(box.run(box.calls(ours)), Prints("1"));
  EXPECT_THAT(box.run_guarded(box.calls(ours)), Prints("2"));
  const test::Run untouched = box.run_guarded(box.calls(theirs));
  EXPECT_THAT(untouched, AllOf(Prints("1"), IsSilent()));
  EXPECT_THAT(box.tool({"check", untouched.logs}), Succeeds());
  EXPECT_EQ(box.tool({"check", box.run_guarded(box.calls(ours), {{"TORCHGUARD_MODE", "warn"}}).logs}).status,
            1);
}

TEST(RuleFor, AScopeIsForOnePackagesModuleUnderAnyOfItsNames) {
  Sandbox box;
  const string user = box.library("libuser.so", defines_f(2) + "int run(void) { return f(); }");
  const string ours = box.library("ours/_C.so", defines_f(1)),
               theirs = box.library("theirs/_C.so", defines_f(1));
  box.policy("[[rule]]\nlibrary = '_C.so'\nfor = '../ours'\nscope = 'local'\n");
  const auto after = [&](const string& path) {
    return box.host({"open", path, "global", path, "open", user, "call", "run"});
  };
  EXPECT_THAT(box.run(after(ours)), Prints("1"));
  EXPECT_THAT(box.run_guarded(after(theirs)), Prints("1"));
  for (const string& path : {ours, box.link("alias.so", ours), box.link("lib64", dir(ours)) + "/_C.so"})
    EXPECT_THAT(box.run_guarded(after(path)), Prints("2")) << path;
}

TEST(Unwinding, AConstructorThatThrowsLeavesNoHandlerAndNoBlame) {
  Sandbox box;
  const string library =
      box.library("libthrows.so", "//c++\nstatic struct Init { Init() { throw 1; } } init;");
  const string program = box.program("catches", R"(//c++
      #include <csignal>
      #include <cstdio>
      #include <dlfcn.h>
      int main(int, char** words) {
        void* (*volatile open)(const char*, int) = dlopen;
        try { open(words[1], RTLD_NOW); } catch (int) { std::printf("%d", std::signal(SIGSEGV, SIG_DFL) == SIG_DFL); }
        std::fflush(stdout);
        return std::raise(SIGSEGV);
      })",
                                     {"-lstdc++"});
  EXPECT_EQ(box.run({program, library}).out, "1");
  const test::Run guarded = box.run_guarded({program, library});
  EXPECT_EQ(guarded.out, "1");
  EXPECT_THAT(box.alarms(guarded), IsEmpty());
}

TEST(Unread, AFileThatCannotBeMappedIsNoPass) {
  if (base::contains(TORCHGUARD_BUILD_DIR, "sanitize"))
    GTEST_SKIP() << "ASan needs terabytes of address space";
  ScannedVenv box;
  std::filesystem::resize_file(box.package("big", kUsesF), uint64_t{2} << 30);
  EXPECT_THAT(box.imports("big"), FailsWith("undefined symbol"));
  EXPECT_THAT(box.run({"/bin/sh", "-c", "ulimit -v 1000000; exec \"$@\"", "sh", prefix() + "/bin/torchguard",
                       "scan", "--python", box.python}),
              AllOf(FailsWith("_C.so: Cannot allocate memory"), Not(Shows("passed"))));
}

TEST(PythonOption, TakesADirectoryFirstAndNoOtherProgram) {
  ScannedVenv box;
  box.link(box.cwd + "/env", box.path("env"));
  EXPECT_THAT(box.tool({"scan", "--python", "env"}), Shows(box.cwd + "/env/bin/python"));
  for (const char* command : {"scan", "doctor", "enable", "disable"})
    EXPECT_THAT(box.tool({command, "--python", "/bin/true"}), FailsWith("/bin/true is not Python"));
}

}  // namespace
}  // namespace torchguard::test
