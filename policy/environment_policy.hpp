// An environment's own policy, which lies under the one that is found or named.
//
// It is ${PREFIX}/etc/torchguard.toml. A user who cannot write there has a second file, in Python's user
// base, which lies over the first.
#pragma once

#include "policy/policy.hpp"

namespace torchguard::policy {

struct EnvironmentPolicy {
  std::string file;       // which need not exist
  std::string directory;  // of the file, as a policy would write it
  std::string root;       // the prefix or the user base; the file is trusted as this is
};

// The prefix's, and then the user's if there is a home directory.
std::vector<EnvironmentPolicy> environment_policies(const std::string& prefix,
                                                    const base::Environment& environment);

// Why someone who cannot change the environment could have written the file, or "".
std::string objection_to(const EnvironmentPolicy& place);

// Marks its rules and preloads as trusted, and ties their relative paths to its own directory.
void adopt(Policy& policy, const EnvironmentPolicy& place, const base::Environment& environment);

// Adds what `lower` has. Nothing of it is lost, but the rules of `upper` rank first.
void lay_over(Policy& upper, const Policy& lower);

}  // namespace torchguard::policy
