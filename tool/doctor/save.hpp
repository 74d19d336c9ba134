// `doctor --save`: stores a proved cure, and proves it once more as the user will meet it.
#pragma once

#include "tool/doctor/cure_trials.hpp"

namespace torchguard::tool {

struct Saving {
  bool saved = false;
  std::string why_not;
  std::string file;
  std::string added;           // as TOML
  bool enabled = false;        // the guard was not enabled before
  Strings undo;                // steps, as shell commands where there are any
  bool must_be_named = false;  // it does not work if the file is only found
  TORCHGUARD_FIELDS(saved, why_not, file, added, enabled, undo, must_be_named)
};

// Into `team_file`, or else into the environment's own policy. If it is not saved, nothing is changed.
Saving save(const CureTrials& trials, const TrialSetup& setup, const std::string& team_file);

}  // namespace torchguard::tool
