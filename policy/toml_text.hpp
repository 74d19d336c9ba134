// TOML as people save it, for the files that a team keeps.
#pragma once

#include "base/toml.hpp"
#include "policy/policy.hpp"

namespace torchguard::policy {

// Throws InvalidPolicy, which names the place and the cause. The text must be of a size that has been
// checked.
toml::table parse_toml(std::string_view text, const std::string& file);

}  // namespace torchguard::policy
