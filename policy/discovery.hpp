// Finding and reading the policy that applies, and how far one that was merely found is trusted.
#pragma once

#include "policy/policy.hpp"

namespace torchguard::policy {

inline constexpr const char* kFileName = "torchguard.toml";

// `doctor` names a file in this for its trials. Its rules come after all others but the presets', and are
// trusted.
inline constexpr const char* kTrialVariable = "TORCHGUARD_TRIAL_RULES";

struct Discovered {
  Policy policy;                              // in force; the default presets if the file cannot be used
  std::string file;                           // the one that was named or found
  std::optional<InvalidPolicy> error;         // why it is unusable
  std::string distrust;                       // why it was set aside
  std::vector<Rule> set_aside;                // its rules, in that case
  std::map<std::string, std::string> unused;  // files of the environment that are not trusted, and why
};

// The nearest torchguard.toml from `directory` up, or "".
std::string find_policy_file(const std::string& directory);

// Reads `named` if it is given, and otherwise what is found from `directory`. With a prefix, that
// environment's own policy lies under it.
Discovered discover(const std::string& named, const std::string& directory, const std::string& profile,
                    const std::string& prefix = "", const base::Environment& environment = {});

// The same, but the presets' rules are left out, which is most of the work.
Discovered discover_without_presets(const std::string& named, const std::string& directory,
                                    const std::string& profile, const std::string& prefix,
                                    const base::Environment& environment);

// Whether supply_objection() applies to what this rule supplies.
inline bool needs_trust(const Rule* rule) {
  return rule != nullptr && rule->preset.empty() && !rule->of_environment;
}

// Why this policy may not make a process load `file`, or "".
std::string supply_objection(const Policy& policy, const std::string& file, const std::string& prefix);

// The path by which to load such a file. Trust goes by the real path, and any other could lead elsewhere
// by the time that it is used, as /proc/self/cwd does, or give the file an $ORIGIN in the repository.
std::string checked_path(const Policy& policy, const std::string& file);

// Ends a sentence about something that was not trusted.
std::string how_to_trust(const std::string& policy_file);

}  // namespace torchguard::policy
