#include "policy/policy.hpp"

#include "base/paths.hpp"
#include "policy/presets.hpp"

namespace torchguard::policy {

bool Rule::matches(const std::string& name) const {
  return base::matches_any(library, name) && (preset.empty() || !is_off_limits_to_presets(name));
}

}  // namespace torchguard::policy
