// TOML text to a Policy. Anything that is not clearly right is an error that names its place.
#pragma once

#include "policy/policy.hpp"

namespace torchguard::policy {

inline constexpr size_t kLargestPolicy = 256 << 10;
inline constexpr size_t kMostRules = 1000;
inline constexpr size_t kDeepestNesting = 8;

// The rules of presets are not included; see add_presets(). `under` gives the mode and the presets if
// the text does not. Throws InvalidPolicy.
Policy parse_policy(std::string_view text, const std::string& file, const std::string& profile = "",
                    const Policy& under = {});

}  // namespace torchguard::policy
