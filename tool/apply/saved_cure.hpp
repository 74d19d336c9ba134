// Keeps a proved cure in a policy file.
#pragma once

#include "policy/policy.hpp"
#include "tool/apply/file_change.hpp"
#include "tool/launch/basics.hpp"

namespace torchguard::tool {

// Its paths are absolute and literal, not patterns.
struct PolicyCure {
  Strings preloads;
  uint64_t static_tls = 0;
  std::vector<policy::Rule> rules;

  bool empty() const { return preloads.empty() && static_tls == 0 && rules.empty(); }
};

// undo() of file_change.hpp takes it back.
struct SavedCure : FileChange {
  std::string added;  // as TOML; empty if the file had it all
};

// It goes into `team_file`, or else into the environment's own policy; either is made if need be. `reason` is
// for what has none of its own. Throws BadInput, with nothing changed.
SavedCure save_cure(const PolicyCure& cure, const std::string& reason, const std::string& python,
                    const std::string& team_file = "");

}  // namespace torchguard::tool
