// Puts a finished run before the judge again, under a policy that need not be the one it ran under.
#pragma once

#include "policy/policy.hpp"
#include "trace/log.hpp"

namespace torchguard::cli {

// An error for each thing that enforcement would have redirected, refused or warned of.
std::vector<trace::Finding> breaches(const trace::Log& log, const policy::Policy& policy);

}  // namespace torchguard::cli
