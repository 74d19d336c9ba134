// The built-in policies: the TOML files of policy/presets, compiled in.
#pragma once

#include "policy/policy.hpp"

namespace torchguard::policy {

base::Strings preset_names();

// Appends the rules of the presets that the policy names.
void add_presets(Policy& policy);

// Drivers and other libraries that belong to the machine.
bool is_off_limits_to_presets(const std::string& name);

}  // namespace torchguard::policy
