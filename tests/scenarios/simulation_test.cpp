// The simulated process against the real loader: seeded random libraries, opens and closes.
#include <dlfcn.h>
#include <random>

#include "loader/simulation.hpp"
#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

// Libraries that define, refer to and call some of four functions, each of which returns its definer's
// number.
class RandomProcess {
 public:
  static constexpr int kLibraries = 7;

  RandomProcess(Sandbox& box, int seed) : box_(box), random_(seed), program_(box.host({})[0]) {
    for (int i = kLibraries - 1; i >= 0; --i) build(i);
  }

  // Invents steps for host.c, and says what the simulation expects them to print.
  void invent(Strings& steps, Strings& expected) {
    const string loader_path = loader::read_interpreter(files_.at(program_).image());
    const loader::Platform platform = loader::probe_platform(base::MappedFile(loader_path).bytes());
    loader::Search search(
        platform,
        loader::make_object(program_, {}, loader::read_elf_info(files_.at(program_).image()), platform, ""),
        "");
    loader::Simulation process(search, files_, loader::TlsLimits::of(platform, ""));
    process.start(process.predict_start(loader_path, {}));
    std::vector<loader::ObjectPtr> handles;
    for (int left = 12; left > 0; --left) {
      const size_t index = random_() % (handles.size() + 1);
      if (index < handles.size() && handles[index] && chance(60)) {
        process.close(std::exchange(handles[index], nullptr));
        steps.insert(steps.end(), {"use", std::to_string(index), "close"});
      } else {
        handles.push_back(open(process, steps, expected));
      }
      steps.emplace_back("maps");
      for (const loader::ObjectPtr& object : process.space().objects()) {
        if (object->path != program_ && object->path != loader_path) expected.push_back(object->path);
      }
    }
    for (size_t index = 0; index < handles.size(); ++index) {
      if (!handles[index]) continue;
      steps.insert(steps.end(), {"use", std::to_string(index), "call", "run"});
      if (!process.failing_calls(handles[index]).empty()) return expected.push_back("dies");
      expected.push_back(bound_[handles[index]].empty() ? answer(process, handles[index], 'c')
                                                        : bound_[handles[index]]);
    }
  }

 private:
  bool chance(unsigned percent) { return random_() % 100 < percent; }
  string path(int index) const { return box_.path("lib" + std::to_string(index) + ".so"); }

  void build(int index) {
    string source = "int f0(void), f1(void), f2(void), f3(void);\n";
    const int called = static_cast<int>(random_() % 4);
    const int referred = (called + 1 + static_cast<int>(random_() % 3)) % 4;
    for (int f = 0; f < 4; ++f) {
      if (chance(45))
        source += "int f" + std::to_string(f) + "(void) { return " + std::to_string(index) + "; }\n";
    }
    symbols_[path(index)] = {{'c', "f" + std::to_string(called)}, {'d', "f" + std::to_string(referred)}};
    source += "int run(void) { return f" + std::to_string(called) + "(); }\n";
    source += "static int (*volatile pointer)(void) = f" + std::to_string(referred) + ";\n";
    source += R"(__attribute__((constructor)) static void start(void) { dprintf(2, "%d:%d\n", )" +
              std::to_string(index) + ", pointer()); }\n";
    if (chance(35)) source += "static __thread char block[700]; int use_tls(void) { return ++block[0]; }\n";
    Strings flags = {"-ftls-model=initial-exec", "-Wl,-z,lazy", runpath("$ORIGIN")};
    for (int other = index + 1; other < kLibraries; ++other) {
      if (chance(25)) flags.push_back(path(other));
    }
    box_.library(path(index), source, flags);
  }

  static string number(const loader::ObjectPtr& object) { return base::base_name(object->path).substr(3, 1); }
  string answer(loader::Simulation& process, const loader::ObjectPtr& user, char kind) {
    return number(process.provider(*user, loader::SymbolName(symbols_[user->path][kind].c_str())));
  }

  loader::ObjectPtr open(loader::Simulation& process, Strings& steps, Strings& expected) {
    int flags = chance(50) ? RTLD_NOW : RTLD_LAZY;
    if (chance(35)) flags |= RTLD_GLOBAL;
    if (chance(25)) flags |= RTLD_DEEPBIND;
    const string name = path(static_cast<int>(random_() % kLibraries));
    steps.insert(steps.end(), {"with", std::to_string(flags), name});
    const loader::Simulation::Load load = process.open(process.predict_open(name), flags);
    // Within one stage, the order of failures depends on the version of glibc.
    expected.emplace_back(load.failures.empty() ? "ok" : "fails");
    if (!load.failures.empty()) return nullptr;
    for (const loader::ObjectPtr& object : loader::relocation_order(load.prediction)) {
      bindings.insert(number(object) + ":" + answer(process, object, 'd'));
      if ((flags & RTLD_NOW) != 0) bound_[object] = answer(process, object, 'c');
    }
    return load.root();
  }

  Sandbox& box_;
  std::mt19937 random_;
  string program_;
  loader::LibraryFiles files_;
  std::map<string, std::map<char, string>> symbols_;  // what each calls, and refers to as data
  std::map<loader::ObjectPtr, string> bound_;         // calls that were bound at once

 public:
  std::multiset<string> bindings;  // "USER:DEFINER", as constructors print them
};

}  // namespace

TEST(Simulation, OpensClosesAndBindsAsTheLoaderDoes) {
  std::map<string, int> seen;
  for (int seed = 0; seed < graph_count(); ++seed) {
    Sandbox box;
    RandomProcess process(box, seed);
    for (int round = 0; round < 20; ++round) {
      Strings steps;
      Strings expected;
      process.bindings.clear();
      process.invent(steps, expected);
      SCOPED_TRACE("seed " + std::to_string(seed) + ": " + base::join(steps, " "));
      const test::Run real = box.run(box.host(steps));
      Strings printed = base::split(base::trim(real.out), "\n");
      for (string& line : printed) {
        const loader::ErrorKind kind = loader::parse_load_error(line).kind;
        if (kind != loader::ErrorKind::unknown) line = "fails";
        ++seen[kind == loader::ErrorKind::static_tls ? "no room" : line];
      }
      if (real.status == 127) ++seen[printed.emplace_back("dies")];
      ASSERT_EQ(printed, expected);
      std::multiset<string> bindings;
      for (const string& line : base::split(real.err, "\n")) {
        if (line.size() == 3) bindings.insert(line);
      }
      EXPECT_EQ(bindings, process.bindings);
    }
  }
  for (const char* outcome : {"ok", "fails", "no room", "dies"}) EXPECT_GT(seen[outcome], 0) << outcome;
}

}  // namespace torchguard::test
