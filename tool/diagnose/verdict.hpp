// Decides how severe a fault is. Checks, logs, scans and trials only supply facts about it, and the table in
// verdict.cpp turns those into a severity.
#pragma once

#include <span>

#include "trace/states.hpp"

namespace torchguard::tool {

using trace::Severity;

using Facts = uint64_t;
enum Fact : Facts {
  // What the check that found the fault says of it.

  // Something is wrong, but the program can go on. This is the absence of any other fact.
  kNonFatal = 0,
  // It stops the program.
  kFatal = 1ULL << 0,
  // Nothing is wrong, and it is reported only for information.
  kHarmless = 1ULL << 1,
  // There is some evidence that it is why the program failed.
  kSuspected = 1ULL << 2,
  // It could be why the program failed, but no evidence links the two.
  kWeaklySuspected = 1ULL << 3,
  // It breaks a rule of the policy.
  kBreaksRule = 1ULL << 4,
  // It was found in the installed files and their metadata, not in a load.
  kInInstalledFiles = 1ULL << 5,

  // What the command that reports it knows.

  // The policy says to ignore it.
  kIgnored = 1ULL << 6,
  // The rule that it breaks is the user's own and is enforced, or the command exists to check the rules.
  kEnforced = 1ULL << 7,
  // In a trial, its fix made a failing run work.
  kFixWorked = 1ULL << 8,
  // In a trial, the run failed in the same way after its fix.
  kFixDidNotHelp = 1ULL << 9,
  // The run as a whole worked. The fault was in a child process, or was found by the simulation.
  kRunWorked = 1ULL << 10,
  // It was diagnosed on the machine where the program ran, and has been read back from the log.
  kStoredInLog = 1ULL << 11,

  // About a file that cannot be loaded, in a run or in the simulation. variants.hpp defines a variant.

  // The fault is such a file. The table looks at the facts below only if this one holds.
  kCannotLoad = 1ULL << 12,
  // The reason is a library that was not found.
  kLacksLibrary = 1ULL << 13,
  // Every missing library comes with a device driver.
  kLacksOnlyDriver = 1ULL << 14,
  // Every missing library is one that many machines lack, such as a driver or a network fabric's.
  kLacksOnlyOptional = 1ULL << 15,
  // The catalogue says that its package works without this file.
  kOptionalPart = 1ULL << 16,
  // Another variant of the file loads.
  kVariantLoads = 1ULL << 17,
  // Another variant comes closer to loading, so that one is reported.
  kCloserVariantExists = 1ULL << 18,
  // The file has variants, and none of them loads.
  kNoVariantLoads = 1ULL << 19,

  // What a run shows about the failed load.

  // The program continued after it, and did not fail.
  kProgramContinued = 1ULL << 20,
  // The program failed at some later time. That is weak evidence, since most failures are its own bugs.
  kRunFailed = 1ULL << 21,
  // The program only checked whether the file exists, and nothing says that it should.
  kOnlyProbed = 1ULL << 22,
  // The program needs it: it is torch's, say, or it lacks static TLS, or it was asked for at a prompt.
  kKnownToBeNeeded = 1ULL << 23,
  // The exception that ended the program names it.
  kNamedInException = 1ULL << 24,
  // It was the last event before the program failed.
  kLastBeforeFailure = 1ULL << 25,
  // The request came from an import, from ctypes or from the executable, and not from a library.
  kRequestedByProgram = 1ULL << 26,
  // The program ended with an exception that does not name it.
  kUnrelatedException = 1ULL << 27,

  // What a scan of its package shows about the file.

  // The file itself is damaged.
  kDamaged = 1ULL << 28,
  // The only variant that loads is the one without CUDA.
  kOnlyCpuVariantLoads = 1ULL << 29,
  // The catalogue says that its package opens it only on a system that it is compatible with.
  kOpenedIfCompatible = 1ULL << 30,
  // Importing its package, or a package that requires that one, fails without it.
  kNeededByImport = 1ULL << 31,
  // It was built for another torch, and its package imports torch.
  kForOtherTorch = 1ULL << 32,
  // What it lacks belongs to an extra or an accelerator that is not installed.
  kForAbsentExtra = 1ULL << 33,
  // No other native file of its package loads, and the package has no fallback.
  kNothingElseLoads = 1ULL << 34,
  // A public submodule cannot be imported without it.
  kNeededBySubmodule = 1ULL << 35,
  // Importing its package may load it, but continues if that fails.
  kOptionallyImported = 1ULL << 36,
};

// Returns `fact` if the condition holds, and otherwise no fact.
inline Facts when(bool holds, Facts fact) { return holds ? fact : 0; }

// A row of the table. It matches a fault that has all of `facts` and none of `unless`.
struct VerdictRow {
  Facts facts;
  Facts unless;
  Severity severity;
  const char* because;
  bool tentative = false;  // the finding ends with "this may be related to the failure"
};

std::span<const VerdictRow> verdict_table();

// The first row that matches.
const VerdictRow& verdict_on(Facts facts);

}  // namespace torchguard::tool
