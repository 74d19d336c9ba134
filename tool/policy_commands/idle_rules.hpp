// Finds rules that are valid but can match nothing in an environment. A misspelt name would otherwise go
// unnoticed.
#pragma once

#include "tool/diagnose/fault.hpp"

namespace torchguard::tool {

// A warning for each such part of the policy's own rules. No code of the environment runs.
Faults idle_rules(const policy::Policy& policy, const std::string& python);

}  // namespace torchguard::tool
