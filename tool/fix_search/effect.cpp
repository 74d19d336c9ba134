#include "tool/fix_search/effect.hpp"

#include "base/files.hpp"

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
  effect.kind = after.ok ? Effect::Kind::fixed : Effect::Kind::further;
  std::ranges::copy_if(after.faults, std::back_inserter(effect.uncovered), [&](const Fault& other) {
    return !after.ok && !after.timed_out && !is_among(before.faults, other) &&
           (other.is_error() ||
            (!other.is_note() && (other.code == Code::symbol_clash || other.has(kSuspected))));
  });
  return effect;
}

bool may_be_of_the_fix(const Fault& fault, const Fix& fix) {
  if (!fault.has(kCannotLoad | kOfInstall)) return true;
  if (!fix.all<AddRule>().empty() && fault.code == Code::undefined_symbol)
    return true;  // a scope hides symbols
  Strings files = {fault.culprit};
  for (const trace::OwnedFile& owned : fault.packages) files.push_back(owned.file);
  for (const SetVariable& set : fix.all<SetVariable>()) {
    const base::Environment before = {{set.name, set.before}}, after = {{set.name, set.after}};
    for (const std::string& added : entries_gained(before, after, set.name)) {
      const auto came_with_it = [&](const std::string& file) {
        return base::is_within(file, base::normal_path(added));
      };
      if (std::ranges::any_of(files + fault.files, came_with_it)) return true;
    }
    for (const std::string& removed : entries_gained(after, before, set.name)) {
      if (set.name == "LD_PRELOAD" || fault.code == Code::undefined_symbol ||
          base::exists(removed + "/" + base::base_name(fault.culprit)))
        return true;
    }
  }
  return false;
}

}  // namespace torchguard::tool
