// How much a fault matters. A log, a scan and a trial only supply facts; the table in verdict.cpp decides.
#pragma once

#include <span>

#include "trace/states.hpp"

namespace torchguard::tool {

using trace::Severity;

using Facts = uint64_t;
enum Fact : Facts {
  // What a check makes of the fault itself.
  kUnsound = 0,             // something is wrong, though the program can go on
  kFatal = 1ULL << 0,       // it stops the program
  kRemark = 1ULL << 1,      // nothing is wrong
  kSuspected = 1ULL << 2,   // it may be why the program failed
  kHunch = 1ULL << 3,       // the same, with nothing that links it to the failure
  kBreaksRule = 1ULL << 4,  // of the policy
  kOfInstall = 1ULL << 5,   // the state of an install shows it, and no load does

  // What the command knows besides.
  kIgnored = 1ULL << 6,     // by the policy
  kEnforced = 1ULL << 7,    // the rule is the user's and in force, or the command is a gate
  kProved = 1ULL << 8,      // its fix made a failing run work
  kDisproved = 1ULL << 9,   // the run fails in the same way without it
  kRunWorked = 1ULL << 10,  // it is a child's, or was found on paper, and the run as a whole worked
  kRecorded = 1ULL << 11,   // it was found on the machine itself, and stored in the log

  // A file that cannot load, in a run or on paper.
  kCannotLoad = 1ULL << 12,
  kLacksLibrary = 1ULL << 13,
  kLacksOnlyDriver = 1ULL << 14,
  kLacksOnlyOptional = 1ULL << 15,  // drivers, fabrics and the like
  kOptionalPart = 1ULL << 16,       // the catalogue knows its package to do without it
  kVariantLoads = 1ULL << 17,
  kVariantIsNearer = 1ULL << 18,  // to loading
  kNoVariantLoads = 1ULL << 19,   // though it has some

  // What a run saw of it.
  kWentOn = 1ULL << 20,      // and did not fail
  kRunFailed = 1ULL << 21,   // weak evidence: that is usually the program's own bug
  kProbe = 1ULL << 22,       // what was asked for is not there, and nothing says that it should be
  kNeeded = 1ULL << 23,      // it is torch's, or lacks static TLS, or was asked for at a prompt
  kQuoted = 1ULL << 24,      // by the exception that ended the program
  kCameLast = 1ULL << 25,    // before the failing exit
  kAskedFor = 1ULL << 26,    // by an import, by ctypes or by the program itself
  kOtherError = 1ULL << 27,  // the program ended with an exception that does not quote it

  // What its package's files say of it.
  kDamaged = 1ULL << 28,
  kOnlyCpuVariantLoads = 1ULL << 29,
  kOpenedIfItFits = 1ULL << 30,
  kImported = 1ULL << 31,       // the import of its package, or of one that requires that, fails without it
  kForOtherTorch = 1ULL << 32,  // and its package imports torch
  kOfAbsentExtra = 1ULL << 33,  // what it lacks is for an extra or an accelerator that is not installed
  kAllItHas = 1ULL << 34,       // nothing else of its package loads, and the package has no way round it
  kInSubmodule = 1ULL << 35,    // a public one cannot be imported without it
  kTried = 1ULL << 36,          // the import of its package may load it, and go on if that fails
};

// `fact` if it holds, and otherwise none.
inline Facts when(bool holds, Facts fact) { return holds ? fact : 0; }

// A row of the table. It fits if all of `facts` hold, and none of `unless`.
struct Verdict {
  Facts facts;
  Facts unless;
  Severity severity;
  const char* because;
  bool tentative = false;  // the finding says of itself that it may be related to the failure
};

std::span<const Verdict> verdict_table();

// The first row that fits.
const Verdict& verdict_on(Facts facts);

}  // namespace torchguard::tool
