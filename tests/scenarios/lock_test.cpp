// What a team commits: the lock, and a policy from a good run.
#include <filesystem>

#include "tests/support/fake_venv.hpp"

namespace torchguard::test {
namespace {

// It has torch, and the package db, which bundles libtls and uses the system's libz.
class TeamProject : public FakeVenv {
 public:
  explicit TeamProject(const string& version = "1.0") {
    torch_wheel("2.8.0", "");
    install_db(version);
  }

  void install_db(const string& version) {
    for (const string& old : base::expand_glob(site + "/db*")) std::filesystem::remove_all(old);
    const string tls = library(site + "/db.libs/libtls.so.1", defines_f(1));
    const string own = library(site + "/db/libdb" + version + ".so", kUsesF,
                               {tls, "-l:libz.so.1", runpath("$ORIGIN/../db.libs")});
    installed("db", version,
              {tls, own, file(site + "/db/__init__.py", "import ctypes; ctypes.CDLL('" + own + "')")});
  }

  test::Run work(const string& more = "", const base::Environment& variables = {}) {
    test::Run done = run_guarded({python, "-c", "import ctypes, torch, db\n" + more}, variables);
    EXPECT_THAT(done, Succeeds());
    return done;
  }
  string lock(Strings logs) {
    logs.insert(logs.begin(), "lock");
    EXPECT_THAT(tool(logs), Succeeds());
    return base::read_file(cwd + "/torchguard.lock").value_or("");
  }
  test::Run gate(const test::Run& run, const string& format = "text") {
    return tool({"check", "--locked", "--format", format, run.logs});
  }
  Strings mismatches(const test::Run& run) { return alarms_in(json::parse(gate(run, "json").out)); }
};

string opens(const string& library) { return "ctypes.CDLL('" + library + "')\n"; }

testing::Matcher<const Run&> RejectsInput(const string& cause) {
  return AllOf(testing::Field(&Run::status, 2), Says(cause));
}

}  // namespace

TEST(Lock, IsTheSameAtAnyPrefixAndLeavesOutWhatAHostAdds) {
  TeamProject laptop, cluster;
  const string helper = cluster.library("driver/libhelper.so", "");
  const string driver = cluster.library("driver/libcuda.so.1", "", {helper, runpath("$ORIGIN")});
  const string own = opens(driver) + opens(cluster.library("tmp/torchinductor_me/ab/cab.so", "")) +
                     opens(cluster.library("scratch/k.so", "")) + opens("libutil.so.1") + "import _json";
  const string text = laptop.lock({laptop.work().logs});
  EXPECT_EQ(cluster.lock({cluster.work(own, {{"TRITON_CACHE_DIR", cluster.path("scratch")}}).logs}), text);
  EXPECT_THAT(text,
              AllOf(HasSubstr(R"({ name = "libtls.so.1", package = "db", version = "1.0" })"),
                    HasSubstr(R"({ name = "libz.so.1", from = "system" })"), Not(HasSubstr(laptop.root))));
}

TEST(Lock, FailsALibraryThatIsNewOrFromElsewhereButNotOneThatIsUnused) {
  TeamProject box;
  const string kernels = box.library(box.cwd + "/build/libkernels.so", "");
  const test::Run plain = box.work(), more = box.work(opens(kernels));
  EXPECT_THAT(box.lock({plain.logs, more.logs}),
              HasSubstr(R"("libkernels.so", from = "${POLICY_DIR}/build")"));
  EXPECT_THAT(box.gate(plain), Succeeds());
  EXPECT_THAT(box.gate(more), Succeeds());
  EXPECT_THAT(box.mismatches(box.work("import _sqlite3")),
              ElementsAre("error lock-mismatch libsqlite3.so.0"));

  box.library("other/libtls.so.1", defines_f(2));
  box.file("other/libz.so.1", *base::read_file(system_library("libz.so.1")));
  const test::Run swapped = box.work("", {{"LD_LIBRARY_PATH", box.path("other")}});
  EXPECT_THAT(box.tool({"check", "--strict", swapped.logs}), Succeeds());
  EXPECT_THAT(box.gate(swapped),
              AllOf(Not(Succeeds()),
                    Shows(box.path("other") +
                          "\n    was from db 1.0: libtls.so.1\n    was from the system: libz.so.1")));

  box.policy("[[ignore]]\ncode = \"lock-mismatch\"\nculprit = \"libz.so*\"\nreason = \"a faster zlib\"");
  EXPECT_THAT(box.mismatches(swapped), ElementsAre("error lock-mismatch libtls.so.1"));
  EXPECT_THAT(box.gate(swapped), Not(Shows("libz.so")));
  EXPECT_THAT(box.lock({plain.logs}), Not(HasSubstr("libz.so")));
}

TEST(Lock, AnUpgradeIsReviewedByPackageAlsoFromTheLogsAlone) {
  TeamProject box;
  const test::Run before = box.work();
  const string first = box.lock({before.logs});
  box.install_db("2.0");
  const test::Run after = box.work(opens(box.library(box.cwd + "/lib`<b>.so", "")));
  const string review =
      "- `db 1.0 → 2.0`\n  - changed: `libtls.so.1`\n  - new: `libdb2.0.so`\n  - not loaded: `libdb1.0.so`\n";
  EXPECT_THAT(box.gate(after, "markdown"), AllOf(Not(Succeeds()), Shows(review), Shows("`` lib`<b>.so ``")));
  const string second = box.lock({box.work().logs});
  EXPECT_EQ(second, base::replace_all(first, "1.0", "2.0"));

  std::filesystem::remove_all(box.site);
  box.file(box.cwd + "/torchguard.lock", first);
  EXPECT_THAT(box.gate(before), Succeeds());
  EXPECT_THAT(box.gate(after, "markdown"), Shows(review));
}

TEST(Lock, ACondaLinkCountsForThePackageOfItsTarget) {
  Sandbox box;
  box.file("conda/conda-meta/libcblas-3.9-h0.json", R"({"files": ["lib/libcblas.so.3"]})");
  box.file("conda/conda-meta/libopenblas-0.3-h0.json", R"({"files": ["lib/libopenblas.so.0"]})");
  const string link = box.link("conda/lib/libcblas.so.3", box.library("conda/lib/libopenblas.so.0", ""));
  ASSERT_THAT(box.tool({"lock", box.run_guarded(box.host({"open", link})).logs}), Succeeds());
  EXPECT_THAT(*base::read_file(box.cwd + "/torchguard.lock"),
              HasSubstr(R"(package = "libopenblas", version = "0.3")"));
}

TEST(Lock, IsNotWrittenFromABadRunAndNotReadWhenDamaged) {
  TeamProject box;
  const test::Run good = box.work();
  EXPECT_THAT(box.gate(good), RejectsInput("`torchguard lock` writes it"));
  const string text = box.lock({good.logs}), path = box.cwd + "/torchguard.lock";
  const string log = *base::read_file(base::expand_glob(good.logs + "/*").at(0));
  EXPECT_THAT(box.tool({"lock", box.file("cut.jsonl", log.substr(0, log.size() - 9))}),
              RejectsInput("is incomplete"));
  EXPECT_THAT(box.tool({"lock", box.run_guarded(box.loads(box.file("libempty.so", ""))).logs}),
              FailsWith("needs a good run"));
  EXPECT_EQ(base::read_file(path), text);

  box.file(path, "\xef\xbb\xbf" + base::replace_all(text, "\n", "\r\n"));
  EXPECT_THAT(box.gate(good), Succeeds());
  for (const auto& [damaged, cause] : std::vector<std::pair<string, string>>{
           {"", "must have `version = 1`"},
           {text.substr(0, text.size() / 2), "torchguard.lock:"},
           {base::replace_all(text, "from =", "form ="), "must have a `name`"},
           {"version = 1\nlibraries = [3]", "must have a `name`"},
           {text + "<<<<<<< HEAD\n", "merge conflict"}}) {
    box.file(path, damaged);
    EXPECT_THAT(box.gate(good), RejectsInput(cause));
    EXPECT_EQ(box.lock({good.logs}), text);
  }
  box.file(path, "version = 2");
  EXPECT_THAT(box.tool({"lock", good.logs}), RejectsInput("upgrade torchguard"));
}

TEST(Samples, ALockKeepsItsMeaning) {
  Sandbox box;
  const string samples = source_file("tests/samples/");
  const string text = *base::read_file(samples + "lock-1/torchguard.lock");
  const Strings check = {"check", "--locked", "--format", "json",
                         samples + "format-1-6e9773f/brief-job/rank-0.jsonl"};
  box.file(box.cwd + "/torchguard.lock", text);
  const json report = json::parse(box.tool(check).out);
  EXPECT_EQ(report["passed"], true);
  Strings unused;
  for (const json& difference : report["lock"]["differences"]) unused.push_back(difference["before"]);
  EXPECT_THAT(unused, ElementsAre("${POLICY_DIR}/build", "elsewhere"));
  box.file(box.cwd + "/torchguard.lock", base::replace_all(text, "2.8", "2.7"));
  EXPECT_THAT(box.tool(check), AllOf(Not(Succeeds()), Shows("but the lock has it from torch 2.7")));
}

TEST(Audit, NamesEachCopyWithItsPackageAndWhoImportedIt) {
  TeamProject box;
  const string ssl = box.library(box.site + "/native.libs/libssl-1a2b3c4d.1.so", "");
  box.installed("native", "3.0", {ssl});
  box.installed("web", "4.2",
                {box.file(box.site + "/web.py", "import ctypes; stem = 'libssl'\n" + opens(ssl))});
  const test::Run run = box.work("import web, ssl");
  EXPECT_THAT(box.tool({"libs", "zlib", run.logs}).out,
              testing::ContainsRegex("libz.so.1 => .*  zlib1g [0-9]"));
  EXPECT_THAT(
      box.tool({"libs", "--duplicates", run.logs}),
      AllOf(Shows("libssl: 2 copies\n"), Shows(ssl + "  native 3.0\n    imported by: probably web 4.2"),
            Shows("needed by:   _ssl."), Not(Shows("libcrypto"))));
  EXPECT_THAT(box.tool({"why", "OpenSSL", run.logs}),
              AllOf(Shows("libcrypto.so.3 =>"), Shows("package: native 3.0")));
  EXPECT_THAT(box.tool({"why", "libtls", run.logs}),
              AllOf(Shows("imported by: db 1.0"), Not(Shows("_ctypes"))));
  ASSERT_THAT(box.tool({"export", "--to", "tables", run.logs}), Succeeds());
  EXPECT_THAT(box.run({"sh", "-c", "zcat tables/libraries/*"}).out,
              testing::ContainsRegex(R"("package":"zlib1g","version":"[0-9])"));
}

TEST(PolicyInit, SurvivesAnUpgradeOfTheCudaWheelsAndStillStopsAnotherCopy) {
  FakeVenv box;
  box.torch_wheel("2.8.0", "12.8");
  const auto with_wheel = [&](const string& place, const string& name) {
    std::filesystem::remove_all(box.site + "/nvidia");
    const string cublas = box.library(box.site + "/nvidia/" + place + "/lib/" + name, "");
    return box.loads(box.library("ext.so", "", {cublas, runpath(dir(cublas))}));
  };
  const test::Run made =
      box.tool({"policy", "init", box.run_guarded(with_wheel("cublas", "libcublas.so.12")).logs});
  const Strings upgraded = with_wheel("cu13", "libcublas.so.13");
  const string policy = box.file(box.cwd + "/torchguard.toml", made.out);
  EXPECT_THAT(box.run_guarded(upgraded), AllOf(Succeeds(), IsSilent()));
  const string toolkit = dir(box.library("toolkit/libcublas.so.13", ""));
  EXPECT_THAT(box.run_guarded(upgraded, {{"LD_LIBRARY_PATH", toolkit}}),
              Says("libcublas.so.13 was taken from " + box.site));
}

TEST(PolicyInit, PinsAStartUpLibraryForPythonAloneAndPassesItsOwnRun) {
  FakeVenv box;
  box.torch_wheel("2.8.0", "");
  const string vendor = dir(dir(box.python)) + "/vendor";
  box.file(vendor + "/libz.so.1", *base::read_file(system_library("libz.so.1")));
  box.library(vendor + "/libsqlite3.so.9", "");
  const string tool =
      box.program("tools/bin/packer", "int main(void) { return 0; }", {"-Wl,--no-as-needed", "-l:libz.so.1"});
  const Strings command = {
      box.python, "-c",
      "import ctypes, os, torch, _sqlite3; os.system('" + tool + "')\n" + opens("libsqlite3.so.9")};
  const test::Run made =
      box.tool({"policy", "init", box.launch(command, {{"LD_LIBRARY_PATH", vendor}}).logs});
  EXPECT_THAT(made, AllOf(Shows("libz.so*"), Shows("\"libsqlite3.so.9\""),
                          Shows("from = \"${PREFIX}/vendor\"\nreason = ")));
  box.file(box.cwd + "/torchguard.toml", made.out);
  const test::Run run = box.launch(command);
  EXPECT_THAT(run, AllOf(Succeeds(), Says("libz.so.1 was taken from " + vendor)));
  EXPECT_THAT(box.tool({"check", "--strict", run.logs}), Succeeds());
}

TEST(OutdatedRule, TheFindingGivesTheLineThatMendsIt) {
  FakeVenv box;
  box.torch_wheel("2.16.0", "13.0");
  const auto with_cublas_in = [&](const string& directory) {
    const string cublas = box.library(directory + "/libcublas.so.99", "");
    return box.loads(box.library("ext.so", "", {cublas, runpath(dir(cublas))}));
  };
  const string rule = "[[rule]]\nlibrary = \"libcublas.so*\"\n";
  const string mended = R"(from = "${SITE}/nvidia/*/lib")";
  const Strings program = with_cublas_in(box.site + "/nvidia/cu13/lib");
  const test::Run unruled = box.run_guarded(program);
  const string policy = box.policy(rule + R"(from = "${SITE}/nvidia/cublas/lib")");
  const string fix = "change the rule at " + policy + ":2 to: " + mended + "\n";
  EXPECT_THAT(box.run_guarded(program), FailsWith(fix));
  EXPECT_THAT(box.tool({"check", unruled.logs}), Shows(fix));
  box.policy(rule + mended);
  EXPECT_THAT(box.run_guarded(program), Succeeds());

  box.policy(rule + R"(never = "${SITE}/nvidia")");
  EXPECT_THAT(box.run_guarded(program), AllOf(FailsWith("refused"), Not(Says("change the rule"))));
  box.policy(rule + R"(from = "/absent")");
  EXPECT_THAT(box.run_guarded(with_cublas_in("toolkit")),
              AllOf(FailsWith("refused"), Not(Says("change the rule"))));
}

TEST(PolicyCheck, WarnsOfWhatCanMatchNothingInAnEnvironment) {
  TeamProject box;
  const auto warnings = [&](const string& rule) {
    box.policy("[[rule]]\n" + rule);
    EXPECT_THAT(box.tool({"policy", "check"}), Not(Shows("warning")));
    const test::Run check = box.tool({"policy", "check", "--python", box.python});
    EXPECT_THAT(check, Succeeds());
    return check.out.substr(0, check.out.rfind(box.cwd));
  };
  EXPECT_EQ(warnings("library = 'libtls.so*'\nfrom = ['${SITE}/db.libs', '/only/on/the/cluster']"), "");
  EXPECT_EQ(warnings("library = 'libz.so*'\nnever = '${SITE}'"), "");
  EXPECT_EQ(warnings("library = 'libssl.so.1.1'\nnever = '/'"), "");
  EXPECT_THAT(warnings("library = 'libtsl.so*'\nfrom = '${SITE}/db.libs'"),
              AllOf(HasSubstr("torchguard.toml:2: `libtsl.so*` matches no library"),
                    HasSubstr("did you mean `libtls.so*`")));
  EXPECT_THAT(warnings("library = 'libtls.so*'\nfrom = '${SITE}/db.lib'"),
              HasSubstr("/db.lib does not exist"));
  EXPECT_THAT(warnings("library = 'libtls.so*'\nfrom = '${TORCH}/lib'"),
              HasSubstr("no directory of `from` has"));
  EXPECT_THAT(warnings("library = 'libtls.so*'\nfor = '${env:UNSET}'\nnever = '/tmp'"),
              HasSubstr("needs the variable UNSET"));
}

}  // namespace torchguard::test
