#include "policy/presets.hpp"

#include "base/paths.hpp"
#include "installs/guard_facts.hpp"
#include "policy/parse.hpp"

namespace torchguard::policy {
namespace {

struct Preset {
  std::string_view name;
  std::string_view text;
};

constexpr Preset kPresets[] = {
#include "policy/preset_texts.inc"
};

}  // namespace

base::Strings preset_names() {
  base::Strings names;
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return names;
}

void add_presets(Policy& policy) {
  for (const std::string& name : policy.presets) {
    for (const Preset& preset : kPresets) {
      if (preset.name != name) continue;
      for (Rule& rule : parse_policy(preset.text, "preset " + name).rules) {
        rule.preset = name;
        policy.rules.push_back(std::move(rule));
      }
    }
  }
}

bool is_off_limits_to_presets(const std::string& name) {
  return base::matches_any(installs::guard_facts().never_moved, name);
}

}  // namespace torchguard::policy
