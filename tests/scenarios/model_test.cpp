// The loader model and the twins, against the real loader on seeded random library graphs.
#include <random>

#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

class RandomGraph {
 public:
  static constexpr int kLibraries = 6;
  static constexpr int kDirectories = 4;

  RandomGraph(Sandbox& box, int seed) : box_(box), random_(seed) {
    for (int i = 0; i < kLibraries; ++i) box.library("link/" + name(i), "");
  }

  static string name(int index) { return "libg" + std::to_string(index) + ".so"; }
  bool chance(unsigned percent) { return random_() % 100 < percent; }
  string directory() { return box_.path("d" + std::to_string(random_() % kDirectories)); }

  string search_list(bool from_a_file) {
    Strings entries;
    for (unsigned left = 1 + random_() % 3; left > 0; --left) {
      const string plain = directory();
      const Strings forms = {plain,
                             plain + "//",
                             "../" + base::base_name(plain),
                             "",
                             box_.path("absent"),
                             plain + "/$LIB",
                             plain + "/${PLATFORM}",
                             from_a_file ? "$ORIGIN" : plain,
                             from_a_file ? "${ORIGIN}/../" + base::base_name(plain) : plain};
      entries.push_back(chance(40) ? plain : forms[random_() % forms.size()]);
    }
    return base::join(entries, ":");
  }

  Strings needs(int index, unsigned percent, bool cycles) {
    Strings flags;
    for (int other = cycles && chance(15) ? 1 : index + 1; other < kLibraries; ++other) {
      if (other != index && chance(index == 0 ? percent + 20 : percent))
        flags.push_back(box_.path("link/" + name(other)));
    }
    std::shuffle(flags.begin(), flags.end(), random_);
    return flags;
  }

  // Text, a library of another architecture, or a link.
  void write_impostor(int index, const string& path) {
    string foreign = base::read_file(box_.path("link/" + name(0))).value_or("");
    const unsigned kind = random_() % 9;
    foreign[kind % 2 == 0 ? 4 : 18] = kind % 2 == 0 ? 1 : 21;  // 32-bit, or ppc64
    if (kind < 5) {
      box_.file(path, kind == 0 ? string(100, 'x') : foreign);
    } else if (kind == 5) {
      box_.link(path, name(index));
    } else if (kind == 6) {
      box_.link(path, "gone");
    } else {
      box_.link(path, "../link/" + name(kind % kLibraries));
    }
  }

  // A library, or something else under its name.
  void scatter(int index, const string& path) {
    if (index > 0 && chance(20)) {
      write_impostor(index, path);
      return;
    }
    Strings flags = needs(index, 35, true);
    if (chance(70))
      flags.push_back(
          (chance(50) ? rpath : runpath)(search_list(true) + (chance(50) ? ":" + box_.path("all") : "")));
    if (chance(10)) flags.push_back("-Wl,-soname," + name(static_cast<int>(random_() % kLibraries)));
    std::remove(box_.path(path).c_str());
    box_.library(path, "", flags);
  }

  string place() {
    const Strings below = {"/glibc-hwcaps/x86-64-v2", "/tls", "/x86_64", "/aarch64", "/lib64", "/haswell"};
    return chance(10) ? box_.cwd : directory() + (chance(20) ? below[random_() % below.size()] : "");
  }

 private:
  Sandbox& box_;
  std::mt19937 random_;
};

Strings predicted_paths(const json& open) {
  Strings paths;
  for (const json& entry : open["predicted"]) {
    if (entry.contains("path") && entry["found_by"] != "loaded")
      base::add_once(paths, entry["path"].get<string>());
  }
  return paths;
}

string first_failure(const json& open) {
  for (const json& entry : open["predicted"]) {
    if (!entry.contains("path") && !entry.contains("object")) return entry["name"];
  }
  return "";
}

}  // namespace

TEST(Model, PredictsWhatTheLoaderMaps) {
  int loaded = 0;
  for (int seed = 0; seed < graph_count(); ++seed) {
    Sandbox box;
    RandomGraph graph(box, seed);
    const string root = graph.directory() + "/" + RandomGraph::name(0);
    graph.scatter(0, root);
    for (int i = 1; i < RandomGraph::kLibraries; ++i) {
      box.link("all/" + RandomGraph::name(i), "../link/" + RandomGraph::name(i));
      for (int copy = 0; copy < 3; ++copy) graph.scatter(i, graph.place() + "/" + RandomGraph::name(i));
    }
    for (int round = 0; round < 6; ++round) {
      box.env["LD_LIBRARY_PATH"] = graph.search_list(false) + (graph.chance(70) ? ";" + box.path("all") : "");
      SCOPED_TRACE("seed " + std::to_string(seed) + ", LD_LIBRARY_PATH=" + box.env["LD_LIBRARY_PATH"]);
      const Strings before = base::split(box.run(box.host({"maps"})).out, "\n");
      const test::Run real = box.run(box.host({"open", root, "maps"}));
      const json open = box.run_guarded(real.argv, {{"TORCHGUARD_VERBOSITY", "quiet"}}).records("open").at(0);
      if (real.status != 0) {
        EXPECT_THAT(first_failure(open), Not(IsEmpty())) << real.err << open.dump(1);
        EXPECT_THAT(real.err, HasSubstr(first_failure(open) + ": "));
        continue;
      }
      ++loaded;
      Strings mapped = base::split(real.out, "\n");
      Strings predicted = predicted_paths(open);
      std::erase_if(
          mapped, [&](const string& path) { return base::includes(before, path) || path.starts_with("./"); });
      std::erase_if(predicted,
                    [](const string& path) { return !base::contains(path, "/"); });  // `maps` omits these
      EXPECT_EQ(predicted, mapped);
      EXPECT_EQ(first_failure(open), "");
    }
  }
  EXPECT_GT(loaded, graph_count());
}

TEST(Model, RedirectedLoadsEqualCleanOnes) {
  for (int seed = 0; seed < graph_count(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Sandbox box;
    RandomGraph graph(box, seed);
    // Before 2.35, how glibc breaks a cycle depends on the number of objects, which stubs change.
    const bool cycles =
        box.run_guarded(box.host({"open", "libm.so.6"})).records("process").at(0)["glibc"] >= "2.35";
    box.policy("[[rule]]\nlibrary = \"libg*\"\nnever = \"" + box.path("stale") + "\"\n");
    for (int i = 0; i < RandomGraph::kLibraries; ++i) {
      // Each prints who answers for a symbol that several define, and who comes next.
      const string id = std::to_string(i);
      const string defines =
          graph.chance(50) || i == 0 ? "int f(void) { return " + id + "; }" : "int f(void);";
      Strings flags = graph.needs(i, 40, cycles);
      flags.push_back(runpath("$ORIGIN"));
      box.library("good/" + RandomGraph::name(i),
                  defines + R"(__attribute__((constructor)) static void start(void) {
          int (*next)(void) = dlsym(RTLD_NEXT, "f"); printf("%d:%d:%d\n", )" +
                      id + ", f(), next ? next() : -1); }",
                  flags);
      if (i > 0 && graph.chance(60))
        box.library("stale/" + RandomGraph::name(i),
                    "__attribute__((constructor)) static void start(void) { abort(); }");
    }
    const Strings program = box.host({"lazy", box.path("good/libg0.so"), "maps"});
    const test::Run clean = box.run(program);
    ASSERT_THAT(clean, Succeeds());
    EXPECT_EQ(box.run_guarded(program, {{"LD_LIBRARY_PATH", box.path("stale")}}).out, clean.out);
  }
}

TEST(Model, RedirectedStartsEqualCleanOnes) {
  int redirects = 0;
  for (int seed = 0; seed < graph_count(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Sandbox box;
    RandomGraph graph(box, seed);
    const bool cycles =
        box.run_guarded(box.host({"open", "libm.so.6"})).records("process").at(0)["glibc"] >= "2.35";
    box.env["TORCHGUARD_POLICY"] =
        box.policy("[[rule]]\nlibrary = 'libg*'\nnever = '" + box.path("stale") + "'");
    box.env["LD_LIBRARY_PATH"] = box.path("stale") + ":" + box.path("good");
    // Which of the two allowed copies is loaded shows whose search path was used.
    const auto flags_of = [&](int index) {
      Strings flags = graph.needs(index, 40, cycles);
      if (graph.chance(60))
        flags.push_back((graph.chance(50) ? rpath : runpath)(box.path("stale") + ":" + box.path("private")));
      return flags;
    };
    for (int i = 1; i < RandomGraph::kLibraries; ++i) {
      const string id = std::to_string(i);
      Strings flags = flags_of(i);
      if (graph.chance(15)) flags.push_back("-Wl,-soname,libother" + id + ".so");
      const string source = (graph.chance(50) ? defines_f(i) : "int f(void) __attribute__((weak));") +
                            R"(__attribute__((constructor)) static void start(void) {
          int (*next)(void) = dlsym(RTLD_NEXT, "f"); printf("%d:%d:%d\n", )" +
                            id + ", f ? f() : -1, next ? next() : -1); }";
      const string good = box.library("good/" + RandomGraph::name(i), source, flags);
      if (graph.chance(50)) box.file("private/" + RandomGraph::name(i), base::read_file(good).value_or(""));
    }
    const Strings program = {
        box.program("app", base::read_file(source_file("tests/support/host.c")).value_or(""), flags_of(0)),
        "maps"};
    if (graph.chance(30) && kToolIsStatic) box.env["LD_PRELOAD"] = RandomGraph::name(2);
    const auto launch = [&](const string& name) {
      const test::Run run =
          box.launch(program, {{"LD_DEBUG", "bindings"}, {"LD_DEBUG_OUTPUT", box.path(name)}});
      redirects += static_cast<int>(run.records("decision").size());
      return std::pair(run.out, Sandbox::loader_bindings(box.path(name), program[0]));
    };
    const test::Run plain = box.run(program);
    ASSERT_THAT(plain, Succeeds());
    const auto clean = launch("clean");
    ASSERT_THAT(clean.second, Not(IsEmpty()));
    const string stale =
        box.library("libstale.so", "__attribute__((constructor)) static void start(void) { abort(); }");
    for (int i = 1; i < RandomGraph::kLibraries; ++i) {
      if (graph.chance(60)) box.file("stale/" + RandomGraph::name(i), base::read_file(stale).value_or(""));
    }
    const auto redirected = launch("redirected");
    EXPECT_EQ(redirected.first, plain.out);
    EXPECT_EQ(redirected.second, clean.second);
  }
  EXPECT_GE(redirects, graph_count());
}

TEST(Search, LibraryPathIsAsItWasAtStartAndMissingDirectoriesStayMissing) {
  Sandbox box;
  const string late = box.library("late/libx.so", "");
  const string probe = box.program("probe", R"(int main(int argc, char** argv) {
      dlopen("libx.so", RTLD_NOW); setenv("LD_LIBRARY_PATH", argv[1], 1); symlink(argv[1], argv[2]);
      printf("%d\n", !!dlopen("libx.so", RTLD_NOW)); })");
  box.env["LD_LIBRARY_PATH"] = box.path("appears");
  const test::Run run = box.run_guarded({probe, dir(late), box.path("appears")});
  EXPECT_THAT(run, Prints("0"));
  EXPECT_EQ(first_failure(run.records("open").at(1)), "libx.so");
}

TEST(Search, CacheDefaultDirectoriesAndNodeflib) {
  Sandbox box;
  const string unlisted =
      base::base_name(base::real_path(system_library("libz.so.1")));  // the cache has only SONAMEs
  EXPECT_EQ(box.unchanged(box.host({"open", "libz.so.1"})).object_named("libz.so.1")["found_by"], "cache");
  EXPECT_EQ(box.unchanged(box.host({"open", unlisted})).object_named(unlisted)["found_by"], "default");
  const string strict = box.library("libstrict.so", "", {"-lz", "-Wl,-z,nodefaultlib"});
  EXPECT_EQ(first_failure(box.unchanged(box.host({"try", strict})).records("open").at(0)), "libz.so.1");
}

}  // namespace torchguard::test
