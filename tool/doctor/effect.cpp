#include "tool/doctor/effect.hpp"

namespace torchguard::tool {
namespace {

// Of a product's libraries, one can be found now and the next still be missing.
bool is_among(const Faults& faults, const Fault& fault) {
  const Fault* like = find_fault(faults, fault);
  return like != nullptr && like->culprit == fault.culprit;
}

}  // namespace

Effect effect_on(const Fault& fault, const Trial& before, const Trial& after) {
  Effect effect;
  if (!after.ok && (before.ok || after.last_error() != before.last_error()))
    effect.next_error = after.last_error();
  if (is_among(after.faults, fault)) return effect;
  effect.kind = after.ok ? Effect::Kind::cured : Effect::Kind::further;
  std::ranges::copy_if(after.faults, std::back_inserter(effect.uncovered), [&](const Fault& other) {
    return !after.ok && !is_among(before.faults, other) &&
           (other.is_error() || (other.code == Code::symbol_clash && !other.is_note()));
  });
  return effect;
}

}  // namespace torchguard::tool
