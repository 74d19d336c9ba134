#include "tool/diagnose/verdict.hpp"

namespace torchguard::tool {
namespace {

constexpr Severity kNote = Severity::note, kWarning = Severity::warning, kError = Severity::error;

// The first row that matches decides. The columns are: facts that must all hold, facts that must not, the
// severity, the reason, and whether the finding is tentative.
constexpr VerdictRow kRows[] = {
    {kIgnored, 0, kNote, "the policy ignores it"},
    {kFixDidNotHelp, 0, kNote, "the program fails in the same way without it", true},
    {kFixWorked, 0, kError, "its fix made the program work"},
    {kBreaksRule | kEnforced, 0, kError, "it breaks a rule that is in force"},
    {kHarmless, 0, kNote, "nothing is wrong"},
    {kWeaklySuspected, 0, kNote, "nothing links it to the failure", true},
    {kRunWorked, 0, kWarning, "the run worked all the same"},
    {kSuspected, 0, kWarning, "it may be why the program failed", true},
    {kFatal, 0, kError, "it stops the program"},
    {0, kCannotLoad, kWarning, "the program can go on"},

    // A file that cannot load.
    {kOnlyProbed, 0, kNote, "the program only looked for it"},
    {kDamaged, 0, kError, "it is damaged"},
    {kOnlyCpuVariantLoads, 0, kWarning, "only its variant without CUDA loads"},
    {kVariantLoads, 0, kNote, "another variant loads"},
    {kCloserVariantExists, 0, kNote, "another variant comes nearer"},
    {kNamedInException, 0, kError, "the program's error names it"},
    {kKnownToBeNeeded, 0, kError, "the program needs it"},
    {kOptionalPart | kLastBeforeFailure, kUnrelatedException, kWarning, "the program failed right after it",
     true},
    {kOptionalPart, 0, kNote, "the package works without that part"},
    {kRunFailed, kLacksLibrary, kError, "it is damaged or built for something else, and the program failed"},
    {kLacksOnlyDriver, kLastBeforeFailure, kNote, "that comes with a driver"},
    {kOpenedIfCompatible, 0, kNote, "its package opens it only where it fits"},
    {kNeededByImport, 0, kError, "its package imports it"},
    {kForOtherTorch, 0, kError, "it was built for another torch"},
    {kForAbsentExtra, 0, kNote, "that is for an extra which is not installed"},
    {kLacksOnlyOptional | kRunFailed, 0, kWarning, "that is optional, but the program failed", true},
    {kLacksOnlyOptional, 0, kNote, "that is optional"},
    {kProgramContinued, 0, kWarning, "the program tried to load it"},
    {kRunFailed | kNoVariantLoads, 0, kError, "none of its variants loads"},
    {kLastBeforeFailure | kRequestedByProgram, 0, kError, "the program asked for it, and then failed"},
    {kRunFailed, 0, kWarning, "the program failed later", true},
    {kNothingElseLoads, 0, kError, "nothing of its package loads"},
    {kNeededBySubmodule, 0, kWarning, "a submodule imports it"},
    {kOptionallyImported, 0, kWarning, "its package tries to load it"},
    {kStoredInLog, 0, kWarning, "the log has it as one"},
    {0, 0, kNote, "nothing is seen to use it"},
};

}  // namespace

std::span<const VerdictRow> verdict_table() { return kRows; }

const VerdictRow& verdict_on(Facts facts) {
  return *std::ranges::find_if(kRows, [&](const VerdictRow& row) {
    return (facts & row.facts) == row.facts && (facts & row.unless) == 0;
  });
}

}  // namespace torchguard::tool
