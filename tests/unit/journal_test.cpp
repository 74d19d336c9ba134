// The journal and its stack, on plain files.
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "tests/support/sandbox.hpp"
#include "tool/apply/undo_store.hpp"
#include "tool/staging/conda_step.hpp"
#include "tool/world/python.hpp"

namespace torchguard::test {
namespace {

using tool::Edit;
using tool::UndoStore;
using Tree = std::map<string, string>;

class JournalOfAnEnvironment : public testing::Test {
 protected:
  JournalOfAnEnvironment() {
    box.file("env/pyvenv.cfg", "");
    for (const char* name :
         {"ops/a.py", "ops/gone/b", "ops/was_a_file", "ops/was_a_directory/c", "ops-1.dist-info/RECORD"})
      box.file(site + "/" + name, "old");
    chmod((site + "/ops/gone").c_str(), 0750);
    const Edit fresh{Edit::Kind::copy, box.file("stage/file", "new")};
    for (const char* name :
         {"ops/gone/b", "ops/was_a_file", "ops/was_a_directory/c", "ops-1.dist-info/RECORD"})
      edits[site + "/" + name] = {};
    for (const char* name :
         {"ops/a.py", "ops/was_a_file/d", "ops/was_a_directory", "ops/new/e", "ops-2.dist-info/RECORD"})
      edits[site + "/" + name] = fresh;
    edits[site + "/ops/link"] = {Edit::Kind::link, "a.py"};
  }

  static Tree tree_of(const string& top) {
    Tree tree;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(top)) {
      const string path = entry.path();
      tree[path.substr(top.size())] =
          base::read_file(path).value_or("") + " " + std::to_string(base::link_status(path)->st_mode);
    }
    return tree;
  }

  void repair() const { UndoStore(python, 0).begin(edits, "").apply(edits); }
  void undo() const { UndoStore(python, 0).undo(); }

  void expect_refusal(const string& reason) const {
    const Tree before = tree_of(box.path("env"));
    EXPECT_THAT([&] { undo(); }, testing::ThrowsMessage<tool::BadInput>(HasSubstr(reason)));
    EXPECT_EQ(tree_of(box.path("env")), before);
  }

  // Returns false if the work had ended before its `count`th system call.
  static bool kill_during(const std::function<void()>& work, int count) {
    const pid_t child = fork();
    if (child == 0) {
      ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
      raise(SIGSTOP);
      work();
      _exit(0);
    }
    int status = 0;
    for (int stops = 0; waitpid(child, &status, 0) == child && WIFSTOPPED(status); ++stops)
      stops == 2 * count ? kill(child, SIGKILL) : ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
    return WIFSIGNALED(status);
  }

  Sandbox box;
  const string python = box.link("env/bin/python", kPython);
  const string site = box.path("env/lib/python" + tool::interpreter_at(kPython).version + "/site-packages");
  tool::Edits edits;
};

TEST_F(JournalOfAnEnvironment, AfterAKillAtAnyPointAnUndoRestoresAll) {
  constexpr int kStride = 5;  // most calls only read
  const Tree before = tree_of(site);
  int kills = 0;
  for (; kill_during([&] { repair(); }, kills * kStride); ++kills) {
    undo();
    ASSERT_EQ(tree_of(site), before) << "killed at call " << kills * kStride;
  }
  EXPECT_GT(kills, 30);
  EXPECT_EQ(base::read_file(site + "/ops/was_a_file/d"), "new");
  for (int count = 0; kill_during([&] { undo(); }, count); count += kStride) {
    undo();
    ASSERT_EQ(tree_of(site), before) << "the undo was killed at call " << count;
    repair();
  }
  EXPECT_EQ(tree_of(site), before);
}

TEST_F(JournalOfAnEnvironment, RepairsAreTakenBackInTurn) {
  const Tree first = tree_of(site);
  repair();
  const Tree second = tree_of(site);
  edits = {{site + "/ops/a.py", {Edit::Kind::text, "newer"}}};
  repair();
  undo();
  EXPECT_EQ(tree_of(site), second);
  undo();
  EXPECT_EQ(tree_of(site), first);
  EXPECT_FALSE(base::exists(box.path("env/.torchguard-repair")));
}

TEST_F(JournalOfAnEnvironment, AnEditOrALostCopyStopsAnUndoBeforeItTouchesAnything) {
  repair();
  box.file(site + "/ops/new/e", "mine");
  expect_refusal("have changed since: " + site + "/ops/new/e");
  box.file(site + "/ops/new/e", "new");
  std::filesystem::remove_all(box.path("env/.torchguard-repair/1/files"));
  expect_refusal("kept copies");
}

TEST_F(JournalOfAnEnvironment, ADraftThatAnotherJournalLeftStopsNoUndo) {
  repair();
  for (int number = 0; number < 20; ++number)
    box.file(site + "/ops/.torchguard-draft-" + std::to_string(number), "");
  undo();
  EXPECT_EQ(base::read_file(site + "/ops/a.py"), "old");
}

TEST_F(JournalOfAnEnvironment, AnEditedManifestDoesNotKeepItHalfDone) {
  const Tree before = tree_of(site);
  tool::add_text(edits, box.file("pyproject.toml", "old"), "new");
  repair();
  const string manifest = box.file("pyproject.toml", "mine");
  EXPECT_THROW(undo(), tool::BadInput);
  std::filesystem::remove(box.path("env/.torchguard-repair/1/done"));
  undo();
  EXPECT_EQ(tree_of(site), before);
  EXPECT_EQ(base::read_file(manifest), "mine");
}

TEST_F(JournalOfAnEnvironment, AFileOfTheUsersInANewDirectoryStays) {
  repair();
  const string own = box.file(site + "/ops/new/notes", "mine");
  undo();
  EXPECT_EQ(base::read_file(own), "mine");
  EXPECT_FALSE(base::exists(site + "/ops/new/e"));
}

TEST_F(JournalOfAnEnvironment, ACopyAndAMovedEnvironmentUndoTheirOwnFiles) {
  const Tree before = tree_of(site);
  const string outside = box.file("team.toml", "old");
  tool::add_text(edits, outside, "new");
  repair();
  const Tree repaired = tree_of(site);
  const string below = site.substr(box.path("env").size());
  ASSERT_THAT(box.run({"/bin/cp", "-a", box.path("env"), box.path("copy")}), Succeeds());
  UndoStore(box.path("copy/bin/python"), 0).undo();
  EXPECT_EQ(tree_of(box.path("copy") + below), before);
  EXPECT_EQ(tree_of(site), repaired);
  EXPECT_EQ(base::read_file(outside), "new");

  std::filesystem::rename(box.path("env"), box.path("moved"));
  UndoStore(box.path("moved/bin/python"), 0).undo();
  EXPECT_EQ(tree_of(box.path("moved") + below), before);
  EXPECT_EQ(base::read_file(outside), "old");
}

TEST_F(JournalOfAnEnvironment, AFileThatWasEditedAfterThePlanIsNotOverwritten) {
  tool::add_text(edits, box.file("pyproject.toml", "old"), "new");
  box.file("pyproject.toml", "mine");
  const Tree before = tree_of(box.path("env"));
  EXPECT_THAT([&] { repair(); }, testing::ThrowsMessage<tool::BadInput>(HasSubstr("edited after the plan")));
  EXPECT_EQ(tree_of(box.path("env")), before);
}

TEST_F(JournalOfAnEnvironment, AStoreOfTheFirstFormatIsUndoneAtAnotherPlace) {
  const string sample = source_file("tests/samples/format-1-6e9773f/repaired-environment.tar.gz");
  box.file("old/pyvenv.cfg", "");
  const string old_python = box.link("old/bin/python3.11", "/absent/bin/python3.11");
  const string packages = box.path("old/lib/python3.11/site-packages");
  ASSERT_THAT(box.run({"/bin/tar", "xzf", sample, "-C", box.path("old")}), Succeeds());
  box.file(packages + "/helper.py", "mine");
  EXPECT_THAT([&] { UndoStore(old_python, 0).undo(); },
              testing::ThrowsMessage<tool::BadInput>(HasSubstr("helper.py")));

  ASSERT_THAT(box.run({"/bin/tar", "xzf", sample, "-C", box.path("old")}), Succeeds());
  EXPECT_THAT(UndoStore(old_python, 0).undo().value_or(UndoStore::Undone()).packages,
              ElementsAre("helper 1.0 (removed)", "ops 1.1 -> 1.0"));
  EXPECT_THAT(base::list_directory(packages),
              ElementsAre("ops", "ops-1.0.dist-info", "torch", "torch-2.8.dist-info"));
  EXPECT_EQ(base::read_file(packages + "/ops/old/data"), "1");
  EXPECT_FALSE(base::exists(box.path("old/.torchguard-repair")));
}

TEST(CondaFiles, APrefixIsShortenedInPlace) {
  using namespace std::string_literals;
  EXPECT_EQ(tool::without_top("#!/t/env/bin/sh\n/t/env", "/t"), "#!/env/bin/sh\n/env");
  EXPECT_EQ(tool::without_top("\0/t/env/a:/t/env/b\0next"s, "/t"), "\0/env/a:/env/b\0\0\0\0\0next"s);
}

}  // namespace
}  // namespace torchguard::test
