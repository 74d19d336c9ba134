// The simulated process, on libraries that are written without a compiler.
#include <dlfcn.h>

#include "loader/simulation.hpp"
#include "tests/support/fake_elf.hpp"
#include "tests/support/sandbox.hpp"

namespace torchguard::test {

class FakeProcess : public testing::Test {
 protected:
  void write(const string& name, const FakeElf& elf) { box.file(name, elf.bytes(name)); }

  Strings start(const FakeElf& program = {}, const Strings& preloads = {},
                const loader::TlsLimits& limits = {}) {
    write("program", program);
    search.emplace(
        loader::Platform{.cache_path = ""},
        loader::make_object(box.path("program"), {}, loader::probe_file(box.path("program")).elf, {}, ""),
        "");
    process = std::make_unique<loader::Simulation>(*search, files, limits);
    return texts(process->start(process->predict_start("/no/loader", preloads)).failures);
  }

  Strings open(const string& name, int flags = RTLD_NOW) {
    return texts(process->open(process->predict_open(name), flags).failures);
  }
  void close(const string& name) { process->close(process->space().find(name)); }
  string provider(const string& user, const char* symbol) {
    return base::base_name(process->provider(*process->space().find(user), loader::SymbolName(symbol))->path);
  }

  Strings loaded() const {
    Strings names;
    for (const loader::ObjectPtr& object : process->space().objects())
      names.push_back(base::base_name(object->path));
    return names;
  }

  Strings texts(const loader::Failures& failures) const {
    Strings result;
    for (const loader::LoadError& failure : failures)
      result.push_back(base::replace_all(failure.message(), box.root + "/", ""));
    return result;
  }

  Sandbox box;
  loader::LibraryFiles files;
  std::optional<loader::Search> search;
  std::unique_ptr<loader::Simulation> process;
};

TEST_F(FakeProcess, ReturnsEveryFailureOfAStageAndThenIsAsItWas) {
  write("a", {.needed = {"gone", "b", "lost"}});
  write("b", {.data = {"x", "y"}});
  start();
  EXPECT_THAT(open("a"), ElementsAre("gone is not found", "lost is not found"));
  EXPECT_THAT(open("b"), ElementsAre("b needs x, which nothing defines", "b needs y, which nothing defines"));
  EXPECT_THAT(loaded(), ElementsAre("program"));
}

TEST_F(FakeProcess, AStartSkipsABadPreloadButNotABadDependency) {
  box.file("empty", "");
  write("early", {});
  EXPECT_THAT(start({.needed = {"empty"}}, {"absent", "early"}), ElementsAre("empty cannot be loaded"));
  EXPECT_THAT(loaded(), ElementsAre("program", "early"));
}

TEST_F(FakeProcess, ALazyCallSeesWhatHasBecomeGlobalSince) {
  write("user", {.calls = {"f"}});
  write("late", {.defines = {"f"}});
  start();
  EXPECT_THAT(open("user"), ElementsAre("user needs f, which nothing defines"));
  EXPECT_THAT(open("user", RTLD_LAZY), IsEmpty());
  open("late");
  EXPECT_THAT(process->failing_calls(process->space().find("user")), testing::SizeIs(1));
  open("late", RTLD_NOW | RTLD_GLOBAL);
  EXPECT_THAT(process->failing_calls(process->space().find("user")), IsEmpty());
}

TEST_F(FakeProcess, DeepBindingPutsTheGroupFirst) {
  write("own", {.defines = {"f"}});
  for (const char* name : {"plain", "deep"}) write(name, {.needed = {"own"}, .data = {"f"}});
  start({.defines = {"f"}});
  open("plain");
  open("deep", RTLD_NOW | RTLD_DEEPBIND);
  EXPECT_EQ(provider("plain", "f"), "program");
  EXPECT_EQ(provider("deep", "f"), "own");
}

TEST_F(FakeProcess, AClosedLibraryGoesUnlessSomethingIsBoundToIt) {
  write("global", {.defines = {"f"}});
  write("user", {.data = {"f"}});
  start();
  open("global", RTLD_NOW | RTLD_GLOBAL);
  open("user");
  close("global");
  EXPECT_THAT(loaded(), ElementsAre("program", "global", "user"));
  close("user");
  EXPECT_THAT(loaded(), ElementsAre("program"));
  EXPECT_THAT(open("user"), ElementsAre("user needs f, which nothing defines"));
}

TEST_F(FakeProcess, StaticTlsComesBackOnlyFromTheEnd) {
  for (const char* name : {"a", "b", "c"}) write(name, {.static_tls = 800});
  start();
  open("a");
  open("b");
  close("a");
  EXPECT_THAT(open("c"), ElementsAre("c finds no room in static TLS"));
  close("b");
  EXPECT_THAT(open("c"), IsEmpty());
}

TEST_F(FakeProcess, DescriptorsStarveLaterModulesOnlyWithoutABudget) {
  write("optional", {.optional_tls = 1000});
  write("forced", {.static_tls = 1000});
  for (const bool has_budget : {false, true}) {
    start({}, {}, loader::TlsLimits::of({.has_tls_tunables = has_budget}, ""));
    EXPECT_THAT(open("optional"), IsEmpty());
    EXPECT_EQ(open("forced").empty(), has_budget);
  }
}

TEST_F(FakeProcess, APreloadOrATunableMakesRoom) {
  write("large", {.static_tls = 4000});
  start({}, {"large"});
  EXPECT_THAT(open("large"), IsEmpty());
  start({}, {},
        loader::TlsLimits::of({.has_tls_tunables = true}, "a=b:glibc.rtld.optional_static_tls=0x1000"));
  EXPECT_THAT(open("large"), IsEmpty());
}

}  // namespace torchguard::test
