// `scan` of programs, of directories and of unpacked images, with no Python.
#include <filesystem>

#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

// dist/bin/app, which links dist/lib/libcore.so.
struct Dist : Sandbox {
  Dist()
      : core(library("dist/lib/libcore.so", defines_f(1))),
        app(program("dist/bin/app", "int f(void); int main(void) { return f() != 1; }",
                    {core, runpath("$ORIGIN/../lib")})) {}

  json scan(Strings arguments) {
    arguments.insert(arguments.begin(), {"scan", "--format", "json"});
    const test::Run result = tool(arguments, {{"PATH", "/absent"}});
    if (result.out.empty()) throw std::runtime_error("the tool printed no JSON: " + result.err);
    json report = json::parse(result.out);
    EXPECT_EQ(result.status, report["passed"] ? 0 : 1);
    return report;
  }

  // An image with /bin/app, whose library is in /opt/lib.
  string bundle(const json& variables) {
    if (!base::exists(path("bundle"))) {
      program("bundle/rootfs/bin/app", "int f(void); int main(void) { return f() != 1; }",
              {library("bundle/rootfs/opt/lib/libcore.so", defines_f(1))});
      for (const string& word : base::split(run({"ldd", "/bin/true"}).out, " \t\n")) {
        if (word.starts_with('/')) file("bundle/rootfs" + word, base::read_file(word).value_or(""));
      }
    }
    file("bundle/config.json",
         json{{"process", {{"env", variables}, {"args", {"app"}}, {"cwd", "/bin"}}}}.dump());
    return path("bundle");
  }

  string core, app;
};

}  // namespace

TEST(ScanPrograms, AStaleCopyIsBlamedAndTheFixFixes) {
  Dist box;
  box.file("dist/README", "text");
  box.file("dist/lib/libscript.so", "INPUT(libcore.so)");
  const json healthy = box.scan({box.path("dist")});
  EXPECT_THAT(headlines(healthy), IsEmpty());
  EXPECT_EQ(healthy["programs"][0]["verdict"], "loads");
  EXPECT_EQ(healthy["files"],
            (json{{{"path", box.core}, {"package", ""}, {"role", "library"}, {"verdict", "loads"}}}));

  box.env["LD_LIBRARY_PATH"] = dir(box.library("stale/libcore.so", "int unrelated;"));
  const test::Run real = box.run({box.app});
  EXPECT_THAT(real, FailsWith("undefined symbol"));
  const json report = box.scan({"../dist/bin/app"});
  ASSERT_THAT(headlines(report), ElementsAre("error wrong-library libcore.so"));
  box.expect_fix(real, report["findings"][0]);
}

TEST(ScanPrograms, ABreachOfThePolicyFailsAProgramThatWorks) {
  Dist box;
  box.policy("[[rule]]\nlibrary = 'libcore.so'\nnever = '" + dir(box.core) + "'\n");
  EXPECT_THAT(box.run({box.app}), Succeeds());
  EXPECT_THAT(headlines(box.scan({box.app})), ElementsAre("error policy-violation libcore.so"));
}

TEST(ScanPrograms, AMissingDriverIsANoteAndHidesNoOtherLibrary) {
  Dist box;
  const string driver = box.library("driver/libcuda.so.1", "");
  box.library(box.core, defines_f(1), {driver});
  EXPECT_THAT(box.run({box.app}), FailsWith("libcuda.so.1"));
  EXPECT_THAT(headlines(box.scan({box.app})), ElementsAre("note missing-library libcuda.so.1"));
  box.library(box.core, defines_f(1), {driver, box.library("gone/libgone.so", "")});
  EXPECT_THAT(headlines(box.scan({box.app})), ElementsAre("error missing-library libgone.so"));
}

TEST(ScanPrograms, APlugInIsBlamedOnlyForWhatNoHostCouldSupply) {
  Dist box;
  const auto of_plug_in = [&](const string& source, const Strings& needs, const string& target = "dist") {
    box.library("dist/plugins/libplugin.so", source, needs);
    return headlines(box.scan({box.path(target)}));
  };
  EXPECT_THAT(of_plug_in(kUsesF, {box.core}), IsEmpty());
  EXPECT_THAT(of_plug_in("void PyErr_Clear(void); void run(void) { PyErr_Clear(); }", {}), IsEmpty());
  EXPECT_THAT(of_plug_in(kUsesF, {}, "dist/plugins"), ElementsAre("note undefined-symbol libplugin.so"));
  EXPECT_THAT(of_plug_in("", {box.library("dist/more/libmore.so", "")}),
              ElementsAre("warning missing-library libmore.so"));
  EXPECT_THAT(of_plug_in("", {box.library("gone/libgone.so", "")}),
              ElementsAre("error missing-library libgone.so"));
  box.file("dist/plugins/libplugin.so", "");
  EXPECT_THAT(headlines(box.scan({box.path("dist")})), ElementsAre("error bad-file libplugin.so"));
}

TEST(ScanPrograms, ABundleIsJudgedByItsOwnVariablesAndCommand) {
  Dist box;
  box.env["LD_LIBRARY_PATH"] = "/opt/lib";
  const json lacking = box.scan({"--root", box.bundle({"PATH=/bin"})});
  EXPECT_THAT(headlines(lacking), ElementsAre("error missing-library libcore.so"));
  EXPECT_EQ(lacking["programs"][0]["path"], "/bin/app");
  box.env.erase("LD_LIBRARY_PATH");
  const string whole = box.bundle({"PATH=/bin", "LD_LIBRARY_PATH=/opt/lib"});
  EXPECT_THAT(headlines(box.scan({"--root", whole, "./app", "/opt"})), IsEmpty());
  for (const string& loader : base::expand_glob(whole + "/rootfs/lib*/ld-linux*"))
    std::filesystem::remove(loader);
  EXPECT_THAT(box.tool({"scan", "--root", whole, "/bin/app"}),
              AllOf(Not(Succeeds()), Shows("which is not there")));
}

TEST(ScanPrograms, AStaticProgramPassesAndATruncatedOneDoesNot) {
  Dist box;
  const string alone = box.program("alone", "int main(void) { return 0; }", {"-static"});
  EXPECT_EQ(box.scan({alone})["programs"][0]["verdict"], "loads");
  std::filesystem::resize_file(box.app, 4096);
  EXPECT_THAT(box.run({box.app}), Not(Succeeds()));
  EXPECT_THAT(headlines(box.scan({box.app})), ElementsAre("error bad-file app"));
}

TEST(ScanPrograms, BadInputIsNamed) {
  Dist box;
  const auto expect_refusal = [&](Strings arguments, const string& text) {
    arguments.insert(arguments.begin(), "scan");
    const test::Run run = box.tool(arguments);
    EXPECT_EQ(run.status, 2);
    EXPECT_THAT(run, Says(text));
  };
  expect_refusal({"./absent"}, "absent cannot be read: No such file");
  expect_refusal({box.file("notes/a.txt", "text")}, "is neither an ELF program nor a shared library");
  expect_refusal({box.path("notes")}, "there is no program or library to judge");
  expect_refusal({"--root", box.bundle("PATH=/bin")}, "process.env is not a list of strings");
  expect_refusal({"--root", dir(box.file("bundle/config.json", "{"))}, "config.json is not JSON");
}

}  // namespace torchguard::test
