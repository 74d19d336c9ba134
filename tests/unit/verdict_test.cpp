// The verdict table, a situation for each row; and what makes two faults one.
#include "tests/support/sandbox.hpp"
#include "tool/diagnose/fault.hpp"
#include "tool/diagnose/variants.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {
namespace {

using testing::ElementsAre;

struct Situation {
  const char* name;
  Facts facts;
  const char* verdict;
};

constexpr Facts kSeen = kCannotLoad | kLacksLibrary | kProgramContinued;
constexpr Facts kSeenToFail = kCannotLoad | kLacksLibrary | kRunFailed;
constexpr Facts kNoDriver = kLacksOnlyDriver | kLacksOnlyOptional;

const Situation kSituations[] = {
    {"AnIgnoredError", kFatal | kIgnored, "note"},
    {"AClashThatATrialCleared", kSuspected | kFixDidNotHelp, "tentative note"},
    {"ASuspectWhoseFixWorked", kSuspected | kWeaklySuspected | kFixWorked, "error"},
    {"ABreachAtAGate", kBreaksRule | kEnforced, "error"},
    {"ARedirectAtAGate", kHarmless | kEnforced, "note"},
    {"AClashInALogThatJustStops", kSuspected | kWeaklySuspected, "tentative note"},
    {"AChildThatFailedInARunThatWorked", kFatal | kRunWorked, "warning"},
    {"AClashThatTheStackOnlyTouches", kFatal | kSuspected, "tentative warning"},
    {"ACrashInAConstructor", kFatal, "error"},
    {"ABreachInWarnMode", kBreaksRule, "warning"},
    {"AProbeInARunThatFailed", kSeenToFail | kOnlyProbed | kLastBeforeFailure, "note"},
    {"ATruncatedVariant", kCannotLoad | kDamaged | kVariantLoads, "error"},
    {"ACudaBuildBesideACpuOne", kCannotLoad | kVariantLoads | kOnlyCpuVariantLoads, "warning"},
    {"AFileOfTorchThatLoadedAtTheSecondTry", kSeenToFail | kKnownToBeNeeded | kVariantLoads, "note"},
    {"TheFartherOfTwoVariants", kSeenToFail | kNoVariantLoads | kCloserVariantExists, "note"},
    {"ADriverThatTheExceptionQuotes", kSeenToFail | kNoDriver | kNamedInException, "error"},
    {"StaticTlsInARunThatWorked", kCannotLoad | kProgramContinued | kKnownToBeNeeded, "error"},
    {"AnOptionalPartJustBeforeTheExit", kSeenToFail | kOptionalPart | kLastBeforeFailure,
     "tentative warning"},
    {"AnOptionalPartBeforeAnotherError",
     kSeenToFail | kOptionalPart | kLastBeforeFailure | kUnrelatedException, "note"},
    {"AMissingSymbolInARunThatFailed", kCannotLoad | kRunFailed, "error"},
    {"AnImportedModuleWithNoDriver", kCannotLoad | kNoDriver | kNeededByImport, "note"},
    {"ABuildForAnotherTorchAmongMany", kCannotLoad | kForOtherTorch | kOpenedIfCompatible, "note"},
    {"AModuleThatThePackageImports", kCannotLoad | kNeededByImport | kForAbsentExtra | kLacksOnlyOptional,
     "error"},
    {"OperatorsForAnotherTorch", kCannotLoad | kForOtherTorch | kForAbsentExtra, "error"},
    {"ASubmoduleForAnExtra", kCannotLoad | kNeededBySubmodule | kForAbsentExtra, "note"},
    {"AFabricInARunThatFailed", kSeenToFail | kLacksOnlyOptional | kLastBeforeFailure | kRequestedByProgram,
     "tentative warning"},
    {"AFabricInARunThatWorked", kSeen | kLacksOnlyOptional, "note"},
    {"ASwallowedFailure", kSeen | kNoVariantLoads, "warning"},
    {"TheNearestOfVariantsThatAllFail", kSeenToFail | kNoVariantLoads, "error"},
    {"AnImportJustBeforeTheExit", kSeenToFail | kLastBeforeFailure | kRequestedByProgram, "error"},
    {"ASwallowedFailureBeforeABug", kSeenToFail | kRequestedByProgram, "tentative warning"},
    {"ThePackagesOnlyModule", kCannotLoad | kNeededBySubmodule | kNothingElseLoads, "error"},
    {"AModuleThatIsImportedOnPurpose", kCannotLoad | kNeededBySubmodule, "warning"},
    {"APlugInThatTheImportTries", kCannotLoad | kOptionallyImported, "warning"},
    {"AWarningThatALogHolds", kCannotLoad | kStoredInLog, "warning"},
    {"VariantsOfAPlugInThatNothingUses", kCannotLoad | kNoVariantLoads, "note"},
};

class Row : public testing::TestWithParam<size_t> {};

TEST_P(Row, Decides) {
  const Situation& situation = kSituations[GetParam()];
  const VerdictRow& verdict = verdict_on(situation.facts);
  EXPECT_EQ((verdict.tentative ? "tentative " : "") + base::name_of(verdict.severity), situation.verdict);
  EXPECT_EQ(&verdict - verdict_table().data(), GetParam()) << "decided by: " << verdict.because;
}

INSTANTIATE_TEST_SUITE_P(VerdictTable, Row, testing::Range<size_t>(0, std::size(kSituations)),
                         [](const auto& row) { return kSituations[row.param].name; });

TEST(VerdictTable, EachRowHasASituation) { EXPECT_EQ(verdict_table().size(), std::size(kSituations)); }

TEST(OneFault, OneCauseIsOneFaultWhateverTheCode) {
  Faults faults;
  add_fault(faults, {.code = Code::policy_violation,
                     .facts = kBreaksRule | kEnforced,
                     .summary = "breaks a rule",
                     .cause = "x",
                     .affects = {"a.so"}});
  add_fault(
      faults,
      {.code = Code::missing_library, .facts = kFatal | kCannotLoad, .cause = "x", .affects = {"b.so"}});
  add_fault(faults, {.code = Code::missing_library, .facts = kFatal, .culprit = "x"});
  ASSERT_EQ(faults.size(), 2);
  EXPECT_EQ(faults[0].code, Code::missing_library);
  EXPECT_THAT(faults[0].affects, ElementsAre("a.so", "b.so"));
  EXPECT_EQ(faults[0].details.at(0).text, "breaks a rule");
}

TEST(OneFault, AStoredDoubtCanBeSettled) {
  const trace::Finding stored = finding_of({Code::symbol_clash, kSuspected, "a answers for b"});
  EXPECT_EQ(stored.summary, "a answers for b; this may be related to the failure");
  Fault fault = fault_from(stored);
  EXPECT_EQ(finding_of(fault).summary, stored.summary);
  fault.facts |= kFixWorked;
  EXPECT_EQ(trace::headline(finding_of(fault)), "error[symbol-clash]: a answers for b");
}

TEST(Variants, AreBuildsOfOneThing) {
  EXPECT_TRUE(are_variants({"q/libq_cuda118.so"}, {"q/libq_cpu.so"}));
  EXPECT_TRUE(are_variants({"q/libcore6.so", {"libav.so.60"}}, {"q/libcore7.so", {"libav.so.61"}}));
  EXPECT_TRUE(are_variants({"libq.so.9.1"}, {"libq.so.9"}));
  EXPECT_TRUE(are_variants({"q/avx2/libq.so"}, {"q/sse4/libq.so"}));
  EXPECT_FALSE(are_variants({"q/libconv2d.so", {"libgrid.so.1"}}, {"q/libconv3d.so"}));
  EXPECT_FALSE(are_variants({"q/libjit3.so", {"libgrid.so.1"}}, {"q/libjit4.so"}));
  EXPECT_FALSE(are_variants({"a/_C.so"}, {"b/_C.so"}));
}

}  // namespace
}  // namespace torchguard::tool
