// Keeps a proved cure in a policy file.
#pragma once

#include "cli/commands/enable/file_change.hpp"

namespace torchguard::cli {

// undo() of file_change.hpp takes it back.
struct SavedCure : FileChange {
  std::string added;  // as TOML; empty if the file had it all
};

// `toml` is what would follow `version = 1`, with absolute paths: `preload`, `static_tls` and rules. It goes
// into `team_file`, or else into the environment's own policy; either is made if need be. `reason` is for
// what has none of its own. Throws BadInput, with nothing changed.
SavedCure save_cure(const std::string& toml, const std::string& reason, const std::string& python,
                    const std::string& team_file = "");

}  // namespace torchguard::cli
