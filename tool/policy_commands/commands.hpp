// `policy check`, `policy show` and `policy init`.
#pragma once

#include "tool/world/guard_environment.hpp"

namespace torchguard::tool {

struct PolicyOptions {
  PolicyChoice policy;
  std::string python;
  std::string format;
  std::string log;
};

// False if the policy has an error.
bool check_policy(const PolicyOptions& options);
void show_policy(const PolicyOptions& options);
// False if the logged run was not a good one.
bool init_policy(const PolicyOptions& options);

}  // namespace torchguard::tool
