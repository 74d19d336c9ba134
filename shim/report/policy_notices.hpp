// What the shim says by itself when a policy, or a part of one, is not in force.
#pragma once

#include "policy/discovery.hpp"
#include "policy/preload.hpp"
#include "shim/runtime/settings.hpp"

namespace torchguard::shim {

trace::Finding unusable_policy(const std::string& file, const policy::InvalidPolicy& error, bool enforces);
trace::Finding not_trusted(const std::string& file, const std::string& summary);
trace::Finding not_preloaded(const policy::PreloadFile& file);

// A file that was set aside, a profile without a file, and variables that make no sense.
std::vector<trace::Finding> settings_not_in_force(const policy::Discovered& discovered,
                                                  const Settings& settings);

}  // namespace torchguard::shim
