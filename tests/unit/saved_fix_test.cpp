// Adding a fix to a policy file that people also edit.
#include "tool/apply/saved_fix.hpp"

#include <sys/stat.h>

#include "policy/parse.hpp"
#include "tests/support/sandbox.hpp"
#include "tool/apply/journal.hpp"
#include "tool/apply/policy_text.hpp"
#include "tool/cli/command.hpp"

namespace torchguard::test {
namespace {

string with_a_preload(const string& text, const string& profile = "") {
  tool::PolicyText policy(text, profile);
  policy.add_preloads({"/b.so"}, "");
  return policy.text();
}

// Its files alone say what it is.
string fake_venv(const Sandbox& box) {
  box.file("env/pyvenv.cfg", "");
  return box.link("env/bin/python", kPython);
}

tool::SavedFix save_fix(const tool::PolicyFix& fix, const string& reason, const string& python,
                        const string& file = "") {
  tool::SavedFix saved = tool::plan_saving(fix, reason, python, file);
  tool::apply_edits(saved.edits, [] {});
  return saved;
}

TEST(SavedFix, APreloadJoinsTheListHoweverThatIsWritten) {
  const std::vector<std::pair<string, string>> cases = {
      {"", "preload = [\"/b.so\"]\n"},
      {"mode = 'warn' # why\n[[rule]]\n", "mode = 'warn' # why\npreload = [\"/b.so\"]\n[[rule]]\n"},
      {"preload = '/库].so' # ]", "preload = ['/库].so', \"/b.so\"] # ]\n"},
      {"\"preload\" = []\n", "\"preload\" = [\"/b.so\"]\n"},
      {"preload = ['/a.so',] # one\n", "preload = ['/a.so', \"/b.so\",] # one\n"},
      {"preload = [\n\t'/a.so' # a, first\n]\n", "preload = [\n\t'/a.so', # a, first\n\t\"/b.so\",\n]\n"},
      {"preload = [\n  '/a.so',\n  # '/c.so',\n]\n",
       "preload = [\n  '/a.so',\n  # '/c.so',\n  \"/b.so\",\n]\n"},
      {"preload = [ # none\n]\n", "preload = [ # none\n\"/b.so\"]\n"},
  };
  for (const auto& [before, after] : cases)
    EXPECT_EQ(with_a_preload("version = 1\n" + before), "version = 1\n" + after);
  EXPECT_EQ(with_a_preload("\xef\xbb\xbfpreload = '/a.so'\r\nversion = 1"),
            "\xef\xbb\xbfpreload = ['/a.so', \"/b.so\"]\r\nversion = 1\r\n");
  EXPECT_EQ(with_a_preload("version = 1\n[profile.gpu]\npreload = []\n", "gpu"),
            "version = 1\n[profile.gpu]\npreload = [\"/b.so\"]\n");
}

TEST(SavedFix, ARuleJoinsAnInlineList) {
  tool::PolicyText policy("version = 1\nrule = [{library = 'a.so', never = '/x'}]\n", "");
  policy.add_rule({.library = {"b.so"}, .scope = policy::Scope::local});
  EXPECT_EQ(
      policy.text(),
      "version = 1\nrule = [{library = 'a.so', never = '/x'}, { library = \"b.so\", scope = \"local\" }]\n");
}

TEST(SavedFix, TheTeamsFileGetsPortablePathsOnceAndCanBePutBack) {
  Sandbox box;
  const string python = fake_venv(box);
  const string library = box.file("env/lib/python3.11/site-packages/fast/liballoc.so", "");
  const string before =
      "# Ask first.\nversion = 1\nstatic_tls = 1_024 # for GL\n\n[profile.laptop]\nmode = 'warn'\n";
  const string real = box.file("shared/team.toml", before);
  const string file = box.link("project/torchguard.toml", real);
  chmod(real.c_str(), 0660);
  const tool::PolicyFix fix{.preloads = {library},
                            .static_tls = 8192,
                            .rules = {{.library = {"libomp.so"}, .from = {box.path("env/lib")}}}};

  const tool::SavedFix saved = save_fix(fix, "it \"must\"\nload", python, file);
  EXPECT_EQ(base::read_file(real), R"(# Ask first.
version = 1
# reason for static_tls: it "must"\x0aload
static_tls = 8192 # for GL
# reason for liballoc.so: it "must"\x0aload
preload = ["${PREFIX}/lib/python3*/site-packages/fast/liballoc.so"]

[profile.laptop]
mode = 'warn'

[[rule]]
library = "libomp.so"
from = "${PREFIX}/lib"
reason = "it \"must\"\\x0aload"
)");
  EXPECT_EQ(base::link_target(file), real);
  EXPECT_EQ(base::status(real)->st_mode & ALLPERMS, 0660U);
  EXPECT_EQ(save_fix(fix, "again", python, file).added, "");
  EXPECT_EQ(tool::without_edits(base::read_file(real).value_or(""), saved.hunks), before);
}

TEST(SavedFix, TheEnvironmentsOwnFileIsMade) {
  Sandbox box;
  const tool::SavedFix saved = save_fix({.static_tls = 4096}, "", fake_venv(box));
  EXPECT_EQ(saved.file, box.path("env/etc/torchguard.toml"));
  EXPECT_THAT(base::read_file(saved.file).value_or(""),
              testing::EndsWith("version = 1\nstatic_tls = 4096\n"));
}

TEST(SavedFix, APathThatLooksLikeAPatternMeansOnlyItself) {
  Sandbox box;
  const string python = fake_venv(box);
  const tool::PolicyFix fix{.preloads = {box.file("build [\"a\"]/liballoc.so", "")}};
  const tool::SavedFix saved = save_fix(fix, "", python);
  const policy::Policy policy = policy::parse_policy(base::read_file(saved.file).value_or(""), saved.file);
  EXPECT_EQ(base::expand_glob(policy.preload.at(0).path), fix.preloads);
  EXPECT_EQ(save_fix(fix, "", python).added, "");
}

TEST(SavedFix, AFileThatDoesNotParseIsLeftAlone) {
  Sandbox box;
  const string file = box.policy("preload = [\n");
  EXPECT_THAT([&] { save_fix({.static_tls = 4096}, "", fake_venv(box), file); },
              testing::ThrowsMessage<tool::BadInput>(HasSubstr("the policy is unusable: " + file + ":2:")));
  EXPECT_EQ(base::read_file(file), "version = 1\npreload = [\n");
}

}  // namespace
}  // namespace torchguard::test
