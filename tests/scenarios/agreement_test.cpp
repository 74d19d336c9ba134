// `scan`, `doctor`, `repair`, `run` and `check` tell of one environment in the same way.
#include <filesystem>
#include <random>

#include "tests/support/scanned_venv.hpp"

namespace torchguard::test {
namespace {

// A package whose module needs a chain of libraries, of which one is then broken in one way.
class RandomBreakage {
 public:
  explicit RandomBreakage(int seed)
      : random_(seed), way_(seed % 11), name(pick({"fast", "acme_ops", "vis2"})) {
    const string home = box.site + "/" + name;
    const string directory = pick({home, home + "/lib", box.site + "/" + name + ".libs"});
    Strings flags;
    const size_t count = 1 + random_() % 3;
    for (size_t i = 0; i < count; ++i) {
      const string own = "f" + std::to_string(i), below = i == 0 ? "" : "f" + std::to_string(i - 1);
      const string source =
          i == 0 ? "int f0(void) { return 1; }"
                 : "int " + below + "(void); int " + own + "(void) { return " + below + "(); }";
      files_.push_back(
          box.library(directory + "/libpart" + static_cast<char>('a' + i) + ".so.1", source, flags));
      flags = {files_.back(), runpath(directory)};
    }
    library_ = pick(files_);
    const string top = "f" + std::to_string(count - 1);
    module_ = box.module(name + "/_core.so", "int " + top + "(void); int run(void) { return " + top + "(); }",
                         flags);
    files_.push_back(module_);
    box.file(home + "/__init__.py",
             pick({"from ._core import run\n", "from . import _core\n", "import " + name + "._core\n"}));
    if (way_ == 0) box.library(library_, "int unrelated;");
    if (way_ == 1) std::filesystem::remove(library_);
    std::erase_if(files_, [](const string& file) { return !base::exists(file); });
    box.installed(name, "1.0", files_);
    break_it();
  }

  // In the others, Python never finds the module, so neither a log nor a file by itself shows the fault.
  bool fails_in_a_load() const { return way_ != 3 && way_ != 6 && way_ != 10; }

 private:
  string pick(const Strings& choices) { return choices[random_() % choices.size()]; }

  void break_it() {
    const string stale = "stale/" + base::base_name(library_);
    switch (way_) {
      case 2: std::filesystem::remove(library_); break;
      case 3: std::filesystem::remove(module_); break;
      case 4: std::filesystem::resize_file(pick(files_), 0); break;
      case 5: std::filesystem::resize_file(pick(files_), 4200); break;
      case 6:
        std::filesystem::rename(module_, dir(module_) + "/_core.cpython-36m-x86_64-linux-gnu.so");
        std::filesystem::remove_all(box.site + "/" + name + "-1.0.dist-info");
        break;
      case 7: box.env["LD_LIBRARY_PATH"] = dir(box.library(stale, "int unrelated;")); break;
      case 8: box.library(library_, "int unrelated[99] = {1};"); break;
      case 9:
        box.env["LD_LIBRARY_PATH"] =
            dir(box.file(stale, "not a library, and long enough to be read as one would be, to its end"));
        break;
      case 10:
        box.file("checkout/" + name + "/__init__.py",
                 *base::read_file(box.site + "/" + name + "/__init__.py"));
        box.env["PYTHONPATH"] = box.path("checkout");
        break;
      default: break;
    }
  }

  std::mt19937 random_;
  int way_;
  Strings files_;
  string library_, module_;

 public:
  ScannedVenv box;
  const string name;
};

Strings errors_of(const Run& run) {
  Strings errors;
  const json report = json::parse(run.out);
  for (const json& finding : report["findings"]) {
    if (finding["severity"] == "error")
      errors.push_back(finding["code"].get<string>() + " " + finding["culprit"].get<string>());
  }
  return errors;
}

TEST(Agreement, EveryCommandNamesOneCauseOfARandomBreakage) {
  for (int seed = 0; seed < std::max(graph_count() / 2, 22); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomBreakage broken(seed);
    ScannedVenv& box = broken.box;
    ASSERT_THAT(box.imports(broken.name), Not(Succeeds()));
    const Strings scanned = errors_of(box.scan({"--format", "json"}));
    EXPECT_THAT(scanned, testing::SizeIs(1));
    EXPECT_EQ(errors_of(box.tool({"doctor", "--format", "json", "--python", box.python, broken.name})),
              scanned);
    EXPECT_EQ(
        errors_of(box.tool({"doctor", "--format", "json", "--", box.python, "-c", "import " + broken.name})),
        scanned);
    EXPECT_EQ(
        errors_of(box.tool({"repair", "--dry-run", "--format", "json", "--python", box.python, broken.name},
                           {{"PIP_NO_INDEX", "1"}})),
        scanned);
    if (broken.fails_in_a_load()) {
      EXPECT_EQ(errors_of(box.scan({"--format", "json", box.site + "/"})), scanned);
      const test::Run run = box.tool({"run", "--", box.python, "-c", "import " + broken.name});
      EXPECT_EQ(errors_of(box.tool({"explain", "--format", "json", run.logs})), scanned);
    }
    // This comes last, since it may fix it.
    const test::Run saving =
        box.tool({"doctor", "--save", "--format", "json", "--python", box.python, broken.name});
    EXPECT_EQ(errors_of(saving), scanned);
    EXPECT_EQ(saving.status == 0, box.imports(broken.name).status == 0);
  }
}

TEST(Agreement, ALibraryThatIsAbsentOrStaleAndBreaksARuleIsOneFinding) {
  ScannedVenv box;
  const string good = box.library("vendor/libx.so", defines_f(1));
  box.installed("user", "1.0", {box.package("user", kUsesF, {good})});
  box.policy("[[rule]]\nlibrary = 'libx.so'\nfrom = '" + dir(good) + "'\n");
  EXPECT_THAT(box.imports("user"), FailsWith("libx.so"));
  EXPECT_THAT(headlines(box.report()), ElementsAre("error missing-library libx.so"));

  box.env["LD_LIBRARY_PATH"] = dir(box.library("stale/libx.so", "int unrelated;")) + ":" + dir(good);
  EXPECT_THAT(box.imports("user"), FailsWith("undefined symbol"));
  EXPECT_THAT(headlines(box.report()), ElementsAre("error wrong-library libx.so"));
  EXPECT_THAT(box.scan(), Shows("libx.so breaks the policy"));
}

TEST(Agreement, EveryCommandHasEveryFormat) {
  ScannedVenv box;
  box.package("sick", kUsesF, {box.absent("lib<gone>.so")});
  const test::Run failed = box.run_guarded({box.python, "-c", "import sick"});
  const std::map<string, string> marks = {
      {"text", "error[missing-library]: lib<gone>.so"},
      {"json", R"("culprit":"lib<gone>.so")"},
      {"markdown", "\nerror[missing-library]: lib<gone>.so"},
      {"html", "<b>error[missing-library]</b> lib&lt;gone&gt;.so"},
      {"junit", R"(<failure type="missing-library" message="lib&lt;gone&gt;.so)"}};
  for (Strings command : {Strings{"explain", failed.logs},
                          {"check", failed.logs},
                          {"scan", "--python", box.python},
                          {"doctor", "--python", box.python, "sick"}}) {
    command.insert(command.end(), {"--format", ""});
    for (const auto& [format, mark] : marks) {
      command.back() = format;
      const test::Run done = box.tool(command);
      EXPECT_EQ(done.status, 1);
      EXPECT_THAT(done, Shows(mark));
    }
  }
}

TEST(Agreement, EveryCommandSeesThroughAWrapper) {
  ScannedVenv box;
  const string wrapper = box.file("shims/python3", "#!/bin/sh\nexec " + box.python + " \"$@\"\n");
  std::filesystem::permissions(wrapper, std::filesystem::perms::owner_all);
  box.env["PATH"] = dir(wrapper) + ":/usr/bin:/bin";
  box.package("needy", kUsesF);
  box.file("env/etc/torchguard.toml",
           "version = 1\npreload = '" + box.library("libhelp.so", defines_f(1)) + "'\n");
  EXPECT_THAT(box.imports("needy"), FailsWith("undefined symbol"));
  EXPECT_THAT(box.tool({"run", "--", "python3", "-c", "import needy"}), Succeeds());
  EXPECT_THAT(box.tool({"env"}), Shows("libhelp.so"));
  EXPECT_THAT(box.tool({"policy", "show"}), Shows("libhelp.so"));
  for (const char* command : {"scan", "doctor"})
    EXPECT_THAT(box.tool({command, "needy"}), Shows("python: " + box.python));
}

TEST(Agreement, ABugAfterALibraryFailedToLoadIsNotCalledPythonsOwn) {
  ScannedVenv box;
  const string plugin = box.library("libplugin.so", kUsesF, {box.absent("libnvidia-gone.so.1")});
  box.file(box.site + "/plain.py", "raise ValueError('a bug')\n");
  box.file(box.site + "/tries.py",
           "import ctypes\ntry: ctypes.CDLL('" + plugin + "')\nexcept OSError: pass\nimport json, plain\n");
  EXPECT_THAT(box.tool({"doctor", "--python", box.python, "plain"}), Shows("not the loader's"));
  EXPECT_THAT(box.tool({"doctor", "--python", box.python, "tries"}), Not(Shows("no library failed to load")));
}

}  // namespace
}  // namespace torchguard::test
