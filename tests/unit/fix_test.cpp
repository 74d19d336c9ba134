// Each kind of change as it is printed, and what two trials say of a fix.
#include "tests/support/sandbox.hpp"
#include "tool/diagnose/fault.hpp"
#include "tool/fix_search/effect.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {
namespace {

using testing::ElementsAre;

using Aim = Install::Aim;
using installs::Manager;

TEST(Change, AVariableKeepsWhatTheShellHas) {
  const Fix fix{{SetVariable{"LD_PRELOAD", "/b", "/a:/b"}, SetVariable{"PYTHONPATH", "/x", ""}}, "why"};
  const trace::FixRecord record = record_of(fix);
  EXPECT_EQ(record.text, R"(export LD_PRELOAD=/a${LD_PRELOAD:+":$LD_PRELOAD"}; unset PYTHONPATH  # why)");
  EXPECT_EQ(record.env, (decltype(record.env){{"LD_PRELOAD", "/a:/b"}, {"PYTHONPATH", std::nullopt}}));
  EXPECT_EQ(fix.applied_to({{"PYTHONPATH", "/x"}, {"A", "1"}}),
            (base::Environment{{"A", "1"}, {"LD_PRELOAD", "/a:/b"}}));
}

TEST(Change, ARuleIsLinesOfAPolicy) {
  const trace::FixRecord record =
      record_of({{AddRule{{.library = {"libx.so"}, .scope = trace::Scope::local}}}});
  EXPECT_EQ(record.text, "keep libx.so out of the global scope, with scope = \"local\" in the policy");
  EXPECT_EQ(record.policy, "[[rule]]\nlibrary = \"libx.so\"\nscope = \"local\"\n");
  EXPECT_EQ(fix_from(record, {}).all<AddRule>().at(0).rule.scope, trace::Scope::local);
}

TEST(Change, AnImportOrder) {
  const trace::FixRecord record = record_of({{ImportFirst{"triton", "tensorflow"}}});
  EXPECT_EQ(record.text, "import triton before tensorflow");
  EXPECT_EQ(record.import_first, "triton");
}

TEST(Change, AnotherDirectory) {
  const trace::FixRecord record = record_of({{LeaveDirectory{"/my src"}}});
  EXPECT_EQ(record.text, "run from another directory than '/my src'");
  EXPECT_TRUE(record.change_directory);
}

TEST(Change, ACommandIsQuotedOnlyInItsText) {
  const trace::FixRecord record = record_of(command_fix({"chmod", "a+r", "/a b"}, "let everyone read it"));
  EXPECT_EQ(record.text, "chmod a+r '/a b'");
  EXPECT_THAT(record.command, ElementsAre("chmod", "a+r", "/a b"));
}

TEST(Change, AdviceIsOnlyWords) {
  const trace::FixRecord record = record_of(advice("rebuild it"));
  EXPECT_EQ(record.text, "rebuild it");
  EXPECT_TRUE(record.command.empty() && record.env.empty() && !record.verified);
}

TEST(Change, OneInstallInTheWordsOfEachInstaller) {
  const auto text = [](const Installer& by, Aim aim) {
    return record_of({{Install{by, aim, {installs::releases_of("x", "==1")}}}}).text;
  };
  const Installer pip{Manager::pip, {"python", "-m", "pip"}};
  EXPECT_EQ(text(pip, Aim::restore), "python -m pip install --force-reinstall --no-deps --no-cache-dir x==1");
  EXPECT_EQ(text(pip, Aim::upgrade), "python -m pip install --upgrade x==1");
  EXPECT_EQ(text({Manager::uv, {"uv", "pip"}, "python"}, Aim::upgrade),
            "uv pip install --python python --upgrade-package x x==1");
  EXPECT_EQ(text({Manager::conda, {"conda"}, "/env"}, Aim::add),
            "conda install --yes --prefix /env --freeze-installed x==1");
  EXPECT_EQ(text({Manager::rpm, {"dnf"}}, Aim::restore), "dnf reinstall -y x==1");
}

TEST(Change, AChainSetsEachVariableOnce) {
  const Fix first{{SetVariable{"LD_PRELOAD", "", "/a"}}, "dropped"};
  const Fix both = first.followed_by({{SetVariable{"LD_PRELOAD", "/a", "/b:/a"}, ImportFirst{"x"}}});
  EXPECT_EQ(record_of(both).text, R"(export LD_PRELOAD=/b:/a${LD_PRELOAD:+":$LD_PRELOAD"}; import x first)");
}

const Fault kNoCudart{
    .code = Code::missing_library, .facts = kFatal, .culprit = "libcudart.so.12", .cause = "CUDA"};
const Trial kFailed{.exception = "OSError: libcudart", .faults = {kNoCudart}};

TEST(Trials, AFaultThatStaysIsNotFixedEvenIfTheRunWorks) {
  EXPECT_EQ(effect_on(kNoCudart, kFailed, kFailed).kind, Effect::Kind::none);
  EXPECT_EQ(effect_on(kNoCudart, kFailed, kFailed).next_error, "");
  EXPECT_EQ(effect_on(kNoCudart, kFailed, {.ok = true, .faults = {kNoCudart}}).kind, Effect::Kind::none);
}

TEST(Trials, ItIsFixedOnlyIfTheWholeRunWorks) {
  EXPECT_EQ(effect_on(kNoCudart, kFailed, {.ok = true}).kind, Effect::Kind::fixed);
  const Effect effect = effect_on(kNoCudart, kFailed, {.exception = "Traceback\nValueError: a bug"});
  EXPECT_EQ(effect.kind, Effect::Kind::further);
  EXPECT_EQ(effect.next_error, "ValueError: a bug");
}

TEST(Trials, OnlyNewErrorsAndClashesAreFollowedUp) {
  Fault next = kNoCudart;
  next.culprit = "libcublas.so.12";
  const Fault old{Code::bad_file, kFatal};
  const Effect effect =
      effect_on(kNoCudart, {.faults = {kNoCudart, old}},
                {.faults = {old, next, {Code::mixed_install, kNonFatal}, {Code::symbol_clash, kSuspected}}});
  ASSERT_EQ(effect.uncovered.size(), 2);
  EXPECT_EQ(effect.uncovered[0].culprit, "libcublas.so.12");
  EXPECT_EQ(effect.uncovered[1].code, Code::symbol_clash);
}

TEST(Trials, AFixThatBreaksAWorkingRunSaysHow) {
  EXPECT_EQ(effect_on(kNoCudart, {.ok = true}, {.ending = "It was killed."}).next_error, "It was killed.");
}

TEST(FixWords, NameOnlyTheEntriesThatChange) {
  const auto words = [](const char* name, const char* before, const char* after) {
    return record_of({{SetVariable{name, before, after}}}).words;
  };
  EXPECT_EQ(words("LD_LIBRARY_PATH", "/a:/b:/c", "/a:/c"), "take /b off LD_LIBRARY_PATH");
  EXPECT_EQ(words("LD_LIBRARY_PATH", "/a", ""), "take /a off LD_LIBRARY_PATH");
  EXPECT_EQ(words("LD_LIBRARY_PATH", "/a::/b", "/a:/b"), "take the empty entry off LD_LIBRARY_PATH");
  EXPECT_EQ(words("LD_LIBRARY_PATH", "/a:/b:/c", "/c:/a:/b"), "put /c first on LD_LIBRARY_PATH");
  EXPECT_EQ(words("PYTHONPATH", "/a:/b", "/n:/m:/b"),
            "take /a off PYTHONPATH, and put /n, /m first on PYTHONPATH");
  EXPECT_EQ(words("LD_PRELOAD", "/a.so /b.so", "/n.so:/a.so /b.so"), "preload /n.so");
  EXPECT_EQ(words("GLIBC_TUNABLES", "a=1:b=2", "b=2:a=3"), "set a=3 in GLIBC_TUNABLES");
  EXPECT_EQ(words("OPENBLAS_CORETYPE", "", "ARMV8"), "set OPENBLAS_CORETYPE to ARMV8");
}

TEST(FixWords, ACommandIsGivenOnce) {
  const Fix fix = command_fix({"ln", "-s", "a", "b"}, "link b to a");
  const trace::Finding finding = finding_of({.code = Code::bad_file, .summary = "b is gone", .fixes = {fix}});
  Strings printed;
  EXPECT_EQ(render(finding_lines(finding, printed)),
            "warning[bad-file]: b is gone\n  fix: link b to a\n       ln -s a b\n");
  EXPECT_EQ(render(finding_lines(finding, printed)),
            "warning[bad-file]: b is gone\n  fix: link b to a, with the command above\n");
}

TEST(FixWords, OneThatDidNotHelpHasNoCommandToPaste) {
  Fix fix{{SetVariable{"LD_PRELOAD", "", "/a.so"}}};
  fix.trial = TrialResult::failed;
  EXPECT_EQ(finding_text(finding_of({.code = Code::crash, .summary = "it died", .fixes = {fix}})),
            "warning[crash]: it died\n  fix: preload /a.so (tried: it does not help)");
}

}  // namespace
}  // namespace torchguard::tool
