// What a launcher tells the shim in the program that it starts. Never stored.
//
// To redirect start-up libraries, the launcher writes an LD_PRELOAD that is right for that program alone
// (loader/twins.hpp). Before any constructor can start a child, the shim puts the old value back and empties
// the two variables that came with it.
#pragma once

#include "loader/prediction.hpp"
#include "trace/records.hpp"

namespace torchguard::trace {

// Its value is the entry to put back, "LD_PRELOAD=...".
inline constexpr char kRestoreVariable[] = "_TORCHGUARD_RESTORE";
// Its value is a Handover.
inline constexpr char kHandoverVariable[] = "_TORCHGUARD_HANDOVER";
// The pid of `run` or `doctor`, whose own command writes a log whatever it loads.
inline constexpr char kLauncherVariable[] = "_TORCHGUARD_LAUNCHER";
// Where to put stubs in place of TMPDIR. `doctor` kills its trials, and removes that directory itself.
inline constexpr char kStubsVariable[] = "_TORCHGUARD_STUBS";

struct Handover {
  Strings stubs;
  std::vector<Decision> redirects;

  loader::Pins pins() const;
  std::string encoded() const;
  // Empty unless these variables have one.
  static Handover in(const base::Environment& variables);
};

// The variables as the program sees them, but with the handover still there.
base::Environment with_preloads_restored(base::Environment variables);

}  // namespace torchguard::trace
