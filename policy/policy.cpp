#include "policy/policy.hpp"

#include <array>

#include "base/paths.hpp"
#include "policy/presets.hpp"

namespace torchguard::policy {

std::string mode_name(Mode mode) {
  return std::array{"enforce", "warn", "off"}.at(static_cast<size_t>(mode));
}

std::optional<Mode> parse_mode(std::string_view name) {
  for (const Mode mode : {Mode::enforce, Mode::warn, Mode::off}) {
    if (name == mode_name(mode)) return mode;
  }
  return std::nullopt;
}

std::string when_name(When when) {
  return std::array{"always", "missing", "unloadable", "incompatible"}.at(static_cast<size_t>(when));
}

bool Rule::matches(const std::string& name) const {
  const auto fits = [&](const std::string& pattern) { return base::glob_match(pattern, name); };
  return std::any_of(library.begin(), library.end(), fits) &&
         (preset.empty() || !is_off_limits_to_presets(name));
}

}  // namespace torchguard::policy
