// The search for a fix, on a stage that starts no process.
#include "tool/fix_search/search.hpp"

#include "installs/versions.hpp"
#include "tests/support/sandbox.hpp"

namespace torchguard::tool {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

Fault misfit_of(const std::string& package, const std::string& version) {
  Fault fault{Code::version_mismatch, kFatal, package + " " + version + " is for another torch",
              "/site/" + package + "/_C.so"};
  fault.cause = "the build of " + package + " " + version;
  fault.package = {package, version};
  fault.other_releases = {fault.package};
  return fault;
}

Trial failing(Faults faults, const std::string& error = "ImportError") {
  return {.exception = "Traceback\n" + error, .faults = std::move(faults)};
}

Fix setting(const std::string& name, const std::string& value) { return {{SetVariable{name, "", value}}}; }

// Its index and the behaviour of each state are tables and functions that a test fills in.
class FakeStage : public Stage {
 public:
  using Versions = std::map<std::string, std::string>;

  Trial run(const PlanSteps& steps, const TrialSetup& target) override {
    ++runs;
    return behaviour(versions_with(steps), target);
  }

  Scanned scan(const PlanSteps& steps, const TrialSetup& target) override {
    const LoadStatus fate =
        breaks_neighbour(versions_with(steps), target) ? LoadStatus::blocked : LoadStatus::loads;
    return {.files = {{"/site/well/_C.so", "well 1.0", FileRole::library, fate}}, .packages = {"well 1.0"}};
  }

  PolicyFix as_policy(const PlanSteps& /*steps*/, const TrialSetup& /*target*/,
                      const Fix& settings) override {
    return {.preloads = {settings.all<SetVariable>().at(0).after}};
  }

  void prepare_for_installs() override {}

  PlanStep fetch(const PlanSteps& steps, const Fix& fix) override {
    const installs::Requirement wanted = fix.all<Install>().at(0).requirements.at(0);
    before_fetch(wanted.name);
    for (const std::string& version : index[wanted.name]) {
      if (installs::satisfies(version, wanted.specifier) != true) continue;
      fetched.push_back(wanted.name + " " + version);
      return {
          fix, static_cast<int>(fetched.size()), {{wanted.name, versions_with(steps)[wanted.name], version}}};
    }
    throw Rejected("there is no such release");
  }

  Fix release_of(const PlanSteps& /*steps*/, const std::string& package,
                 const std::string& specifier) override {
    return {{Install{
        {installs::Manager::pip, {"pip"}}, Install::Aim::add, {installs::releases_of(package, specifier)}}}};
  }
  Fix torch_for(const PlanSteps& /*steps*/, const std::string& /*package*/) override { return {}; }
  void show(const std::string& /*progress*/) override {}

  FixPlan search(Allowed allowed, bool may_run = true) {
    const Trial first = behaviour(installed, target);
    return find_plan(*this, target, first, {allowed, may_run});
  }

  TrialSetup target{.modules = {"ops"}};
  Versions installed = {{"ops", "1.0"}};
  std::map<std::string, Strings> index;  // the newest first
  std::function<Trial(Versions, const TrialSetup&)> behaviour;
  std::function<bool(Versions, const TrialSetup&)> breaks_neighbour = [](const auto&...) { return false; };
  std::function<void(const std::string&)> before_fetch = [](const std::string&) {};
  Strings fetched;
  int runs = 0;

 private:
  Versions versions_with(const PlanSteps& steps) const {
    Versions versions = installed;
    for (const PlanStep& step : steps) {
      for (const PackageChange& change : step.packages) versions[change.name] = change.after;
    }
    return versions;
  }
};

// `ops` works in one release alone.
FakeStage stage_where_only(const std::string& good, const Strings& releases) {
  FakeStage stage;
  stage.index["ops"] = releases;
  stage.behaviour = [good](FakeStage::Versions has, const TrialSetup&) {
    return has["ops"] == good ? Trial{.ok = true} : failing({misfit_of("ops", has["ops"])});
  };
  return stage;
}

// Each of these variables fixes it.
FakeStage stage_fixed_by(const Fixes& fixes) {
  FakeStage stage;
  stage.behaviour = [fixes](const FakeStage::Versions&, const TrialSetup& target) {
    return target.fix.empty() ? failing({{Code::wrong_library, kFatal, "stale", "/old/libx.so", {}, fixes}})
                              : Trial{.ok = true};
  };
  return stage;
}

Strings labels_of(const FixPlan& plan) {
  Strings labels;
  for (const PlanStep& step : plan.steps) labels.push_back(step.label());
  return labels;
}

auto was_rejected(const std::string& candidate, const std::string& reason) {
  return Contains(AllOf(Field(&Rejection::candidate, HasSubstr(candidate)),
                        Field(&Rejection::reason, HasSubstr(reason))));
}

TEST(FixSearch, WalksReleasesFromTheNewestAndStopsAtTheFirstThatWorks) {
  FakeStage stage = stage_where_only("1.2", {"1.4", "1.3", "1.2", "1.1", "1.0"});
  const FixPlan plan = stage.search(Allowed::installs);
  EXPECT_THAT(stage.fetched, ElementsAre("ops 1.4", "ops 1.3", "ops 1.2"));
  EXPECT_THAT(labels_of(plan), ElementsAre("ops 1.2"));
  EXPECT_THAT(plan.rejected, was_rejected("ops 1.3", "another torch"));
  EXPECT_THAT(plan.faults, ElementsAre(Field(&Fault::summary, HasSubstr("ops 1.0"))))
      << "a candidate's fault is not the user's";
  EXPECT_THAT(plan.failing, IsEmpty());
}

TEST(FixSearch, DoctorFetchesNothing) {
  for (const Allowed allowed : {Allowed::settings, Allowed::policy}) {
    FakeStage stage = stage_where_only("1.1", {"1.1"});
    EXPECT_THAT(stage.search(allowed).steps, IsEmpty());
    EXPECT_THAT(stage.fetched, IsEmpty());
  }
}

TEST(FixSearch, AReleaseThatBreaksANeighbourIsNeverRun) {
  FakeStage stage = stage_where_only("1.1", {"1.1"});
  stage.breaks_neighbour = [](FakeStage::Versions has, const TrialSetup&) { return has["ops"] == "1.1"; };
  const FixPlan plan = stage.search(Allowed::installs);
  EXPECT_THAT(plan.rejected, was_rejected("ops 1.1", "would break well 1.0"));
  EXPECT_EQ(stage.runs, 0);
  EXPECT_EQ(plan.tried, 1);
}

TEST(FixSearch, TheWalkEndsWhenReleasesFailAlikeForAnotherReason) {
  FakeStage stage = stage_where_only("", {"1.9", "1.8", "1.7", "1.6", "1.5"});
  stage.behaviour = [](FakeStage::Versions has, const TrialSetup&) {
    return has["ops"] == "1.0" ? failing({misfit_of("ops", "1.0")}) : failing({}, "RuntimeError: no licence");
  };
  EXPECT_THAT(stage.search(Allowed::installs).rejected, was_rejected("ops<1.7", "failed alike"));
  EXPECT_EQ(stage.fetched.size(), 3);
}

TEST(FixSearch, AnInstallerThatCannotWorkIsNoVerdictOnTheReleases) {
  FakeStage stage = stage_where_only("1.1", {"1.1"});
  stage.before_fetch = [](const std::string&) { throw InstallerFailed("the disk is full"); };
  const FixPlan plan = stage.search(Allowed::installs);
  EXPECT_EQ(plan.obstacle, "the disk is full");
  EXPECT_EQ(plan.tried, 0);
}

TEST(FixSearch, APackageOfDoubtfulSourceIsNamedAndNotCountedAsTried) {
  FakeStage stage = stage_where_only("1.1", {"1.1"});
  stage.before_fetch = [](const std::string& name) { throw NotAllowed(name, "a stranger's?"); };
  const FixPlan plan = stage.search(Allowed::installs);
  EXPECT_THAT(plan.not_allowed, ElementsAre("ops"));
  EXPECT_EQ(plan.tried, 0);
}

// `ops` and then `audio` are imported, and each works from release 2 on.
FakeStage stage_with_two_faults() {
  FakeStage stage;
  stage.target.modules = {"ops", "audio"};
  stage.installed["audio"] = "1.0";
  stage.index["ops"] = {"3", "2"};
  stage.behaviour = [](FakeStage::Versions has, const TrialSetup& target) {
    Trial trial{.ok = true};
    for (const std::string& name : target.modules) {
      if (!trial.ok) break;
      trial.imports.push_back({name, trial.ok = has[name] != "1.0"});
      if (!trial.ok) trial.faults = {misfit_of(name, "1.0")};
    }
    return trial;
  };
  return stage;
}

TEST(FixSearch, OneFaultIsFollowedToTheNext) {
  FakeStage stage = stage_with_two_faults();
  stage.index["audio"] = {"2"};
  EXPECT_THAT(labels_of(stage.search(Allowed::installs)), ElementsAre("ops 3", "audio 2"));
}

TEST(FixSearch, IfTheNextHasNoFixThePlanKeepsTheImportsThatWork) {
  FakeStage stage = stage_with_two_faults();
  const FixPlan plan = stage.search(Allowed::installs);
  EXPECT_THAT(stage.fetched, ElementsAre("ops 3")) << "ops 2 would meet the same audio";
  EXPECT_THAT(labels_of(plan), ElementsAre("ops 3"));
  EXPECT_THAT(plan.fixed, ElementsAre(Field(&TrialSetup::modules, ElementsAre("ops"))));
  EXPECT_THAT(plan.remaining, ElementsAre(Field(&Fault::summary, HasSubstr("audio"))));
}

TEST(FixSearch, WithoutLeaveToRunThePlanIsOnlySimulated) {
  FakeStage stage = stage_where_only("1.1", {"1.1"});
  stage.target = {.command = {"train"}};
  const FixPlan plan = stage.search(Allowed::installs, false);
  EXPECT_THAT(labels_of(plan), ElementsAre("ops 1.1"));
  EXPECT_FALSE(plan.is_tried);
  EXPECT_EQ(stage.runs, 0);
}

TEST(FixSearch, ACommandThatWorksTheSecondTimeProvesNothing) {
  FakeStage stage = stage_where_only("1.0", {"1.1"});
  const FixPlan plan =
      find_plan(stage, {.command = {"train"}}, failing({misfit_of("ops", "1.0")}), {Allowed::installs});
  EXPECT_TRUE(plan.is_flaky);
  EXPECT_THAT(stage.fetched, IsEmpty());
}

TEST(FixSearch, ASettingThatCanBeKeptIsPreferredOnlyWhereOneIsToBe) {
  const Fixes fixes = {setting("PYTHONNOUSERSITE", "1"), setting("LD_PRELOAD", "/new/libx.so")};
  EXPECT_THAT(labels_of(stage_fixed_by(fixes).search(Allowed::settings)),
              ElementsAre(HasSubstr("PYTHONNOUSERSITE")));
  for (const Allowed allowed : {Allowed::policy, Allowed::installs}) {
    const FixPlan plan = stage_fixed_by(fixes).search(allowed);
    EXPECT_THAT(plan.held.preloads, ElementsAre("/new/libx.so"));
    EXPECT_EQ(plan.why_not_saved, "");
  }
}

TEST(FixSearch, EveryCommandHoldsASettingToTheSameCheckForHarm) {
  const auto search = [](Allowed allowed, const Fixes& fixes) {
    FakeStage stage = stage_fixed_by(fixes);
    stage.breaks_neighbour = [](const FakeStage::Versions&, const TrialSetup& target) {
      return base::value_of(target.variables(), "LD_PRELOAD") == "/rough.so";
    };
    return stage.search(allowed);
  };
  const Fix rough = setting("LD_PRELOAD", "/rough.so");
  for (const Allowed allowed : {Allowed::settings, Allowed::policy, Allowed::installs})
    EXPECT_THAT(labels_of(search(allowed, {rough, setting("LD_PRELOAD", "/mild.so")})),
                ElementsAre(HasSubstr("/mild.so")));
  EXPECT_THAT(search(Allowed::settings, {rough}).harm, HasSubstr("well 1.0"));
  EXPECT_THAT(search(Allowed::policy, {rough}).why_not_saved, HasSubstr("would break well 1.0"));
  EXPECT_THAT(search(Allowed::installs, {rough}).steps, IsEmpty());
}

}  // namespace
}  // namespace torchguard::tool
