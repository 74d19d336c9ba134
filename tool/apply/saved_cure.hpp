// Keeps a proved cure in a policy file.
#pragma once

#include "tool/apply/file_change.hpp"
#include "tool/apply/policy_text.hpp"

namespace torchguard::tool {

// Its paths are absolute and literal, not patterns.
struct PolicyCure {
  Strings preloads;
  uint64_t static_tls = 0;
  std::vector<policy::Rule> rules;

  bool empty() const { return preloads.empty() && static_tls == 0 && rules.empty(); }
};

struct SavedCure {
  std::string file;   // by the name that it was given
  std::string added;  // as TOML; empty if the file had it all
  FileChange change;
  std::string written;
  std::vector<Hunk> edits;
};

// Takes out our lines, and keeps any edit that was made since.
void undo(const SavedCure& saved);

// It goes into `team_file`, or else into the environment's own policy; either is made if need be. `reason` is
// for what has none of its own. Throws BadInput, with nothing changed.
SavedCure save_cure(const PolicyCure& cure, const std::string& reason, const std::string& python,
                    const std::string& team_file = "");

}  // namespace torchguard::tool
