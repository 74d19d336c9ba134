// Judges a finished run against a policy's own rules, which need not be those that it ran under.
// The log may come from another machine, so paths are also compared as text.
#pragma once

#include "policy/policy.hpp"
#include "trace/log.hpp"

namespace torchguard::cli {

std::vector<trace::Finding> audit(const trace::Log& log, const policy::Policy& policy);

}  // namespace torchguard::cli
