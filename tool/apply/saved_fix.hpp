// The lines that keep a fix in a policy file, once a trial has shown that it works.
#pragma once

#include "tool/apply/edits.hpp"
#include "tool/apply/policy_text.hpp"

namespace torchguard::tool {

// Its paths are absolute and literal, not patterns.
struct PolicyFix {
  Strings preloads;
  uint64_t static_tls = 0;
  std::vector<policy::Rule> rules;

  bool empty() const { return preloads.empty() && static_tls == 0 && rules.empty(); }
  void add(const PolicyFix& more) {
    preloads = preloads + more.preloads;
    static_tls = std::max(static_tls, more.static_tls);
    rules.insert(rules.end(), more.rules.begin(), more.rules.end());
  }
};

struct SavedFix {
  std::string file;   // by the name that it was given
  std::string added;  // as TOML; empty if the file had it all
  Edits edits;
  std::vector<Hunk> hunks;
};

// It is for `team_file`, or else for the environment's own policy; either is made if need be. `reason` is for
// what has none of its own. Nothing is written. Throws BadInput.
SavedFix plan_saving(const PolicyFix& fix, const std::string& reason, const std::string& python,
                     const std::string& team_file = "");

}  // namespace torchguard::tool
