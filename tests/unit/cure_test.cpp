// Each kind of change as it is printed, and what two trials say of a cure.
#include "tests/support/sandbox.hpp"
#include "tool/cure/effect.hpp"

namespace torchguard::tool {
namespace {

using testing::ElementsAre;

using Aim = Install::Aim;
using installs::Manager;

TEST(Change, AVariableKeepsWhatTheShellHas) {
  const Cure cure{{SetVariable{"LD_PRELOAD", "/b", "/a:/b"}, SetVariable{"PYTHONPATH", "/x", ""}}, "why"};
  const trace::Fix fix = fix_of(cure);
  EXPECT_EQ(fix.text, R"(export LD_PRELOAD=/a${LD_PRELOAD:+":$LD_PRELOAD"}; unset PYTHONPATH  # why)");
  EXPECT_EQ(fix.env, (decltype(fix.env){{"LD_PRELOAD", "/a:/b"}, {"PYTHONPATH", std::nullopt}}));
  EXPECT_EQ(cure.applied_to({{"PYTHONPATH", "/x"}, {"A", "1"}}),
            (base::Environment{{"A", "1"}, {"LD_PRELOAD", "/a:/b"}}));
}

TEST(Change, ARuleIsLinesOfAPolicy) {
  const trace::Fix fix = fix_of({{AddRule{{.library = {"libx.so"}, .scope = trace::Scope::local}}}});
  EXPECT_EQ(fix.text, "keep libx.so out of the global scope, with scope = \"local\" in the policy");
  EXPECT_EQ(fix.policy, "[[rule]]\nlibrary = \"libx.so\"\nscope = \"local\"\n");
  EXPECT_EQ(cure_from(fix, {}).all<AddRule>().at(0).rule.scope, trace::Scope::local);
}

TEST(Change, AnImportOrder) {
  const trace::Fix fix = fix_of({{ImportFirst{"triton", "tensorflow"}}});
  EXPECT_EQ(fix.text, "import triton before tensorflow");
  EXPECT_EQ(fix.import_first, "triton");
}

TEST(Change, AnotherDirectory) {
  const trace::Fix fix = fix_of({{LeaveDirectory{"/my src"}}});
  EXPECT_EQ(fix.text, "run from another directory than '/my src'");
  EXPECT_TRUE(fix.change_directory);
}

TEST(Change, ACommandIsQuotedOnlyInItsText) {
  const trace::Fix fix = fix_of(command_cure({"chmod", "a+r", "/a b"}));
  EXPECT_EQ(fix.text, "chmod a+r '/a b'");
  EXPECT_THAT(fix.command, ElementsAre("chmod", "a+r", "/a b"));
}

TEST(Change, AdviceIsOnlyWords) {
  const trace::Fix fix = fix_of(advice("rebuild it"));
  EXPECT_EQ(fix.text, "rebuild it");
  EXPECT_TRUE(fix.command.empty() && fix.env.empty() && !fix.verified);
}

TEST(Change, OneInstallInTheWordsOfEachInstaller) {
  const auto text = [](const Installer& by, Aim aim) {
    return fix_of({{Install{by, aim, {installs::releases_of("x", "==1")}}}}).text;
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
  const Cure first{{SetVariable{"LD_PRELOAD", "", "/a"}}, "dropped"};
  const Cure both = first.followed_by({{SetVariable{"LD_PRELOAD", "/a", "/b:/a"}, ImportFirst{"x"}}});
  EXPECT_EQ(fix_of(both).text, R"(export LD_PRELOAD=/b:/a${LD_PRELOAD:+":$LD_PRELOAD"}; import x first)");
}

const Fault kNoCudart{
    .code = Code::missing_library, .facts = kFatal, .culprit = "libcudart.so.12", .cause = "CUDA"};
const Trial kFailed{.exception = "OSError: libcudart", .faults = {kNoCudart}};

TEST(Trials, AFaultThatStaysIsNotCuredEvenIfTheRunWorks) {
  EXPECT_EQ(effect_on(kNoCudart, kFailed, kFailed).kind, Effect::Kind::none);
  EXPECT_EQ(effect_on(kNoCudart, kFailed, kFailed).next_error, "");
  EXPECT_EQ(effect_on(kNoCudart, kFailed, {.ok = true, .faults = {kNoCudart}}).kind, Effect::Kind::none);
}

TEST(Trials, ItIsCuredOnlyIfTheWholeRunWorks) {
  EXPECT_EQ(effect_on(kNoCudart, kFailed, {.ok = true}).kind, Effect::Kind::cured);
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
                {.faults = {old, next, {Code::mixed_install, kUnsound}, {Code::symbol_clash, kSuspected}}});
  ASSERT_EQ(effect.uncovered.size(), 2);
  EXPECT_EQ(effect.uncovered[0].culprit, "libcublas.so.12");
  EXPECT_EQ(effect.uncovered[1].code, Code::symbol_clash);
}

TEST(Trials, ACureThatBreaksAWorkingRunSaysHow) {
  EXPECT_EQ(effect_on(kNoCudart, {.ok = true}, {.ending = "It was killed."}).next_error, "It was killed.");
}

}  // namespace
}  // namespace torchguard::tool
