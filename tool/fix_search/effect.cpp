#include "tool/fix_search/effect.hpp"

#include "base/files.hpp"

namespace torchguard::tool {
namespace {

// The culprit must match too: a fix can find one library of a product and leave the next one missing.
bool is_among(const Faults& faults, const Fault& fault) {
  const Fault* like = find_fault(faults, fault);
  return like != nullptr && like->culprit == fault.culprit;
}

bool may_explain_a_failure(const Fault& fault) {
  if (fault.is_error()) return true;
  return !fault.is_note() && (fault.code == Code::symbol_clash || fault.has(kSuspected));
}

// Whether the fault is in a file that the variable brings in, or may be for want of one that it takes away.
bool may_be_caused_by_variable(const Fault& fault, const SetVariable& set) {
  Strings files = {fault.culprit};
  for (const trace::OwnedFile& owned : fault.packages) files.push_back(owned.file);
  files = files + fault.files;
  const base::Environment before = {{set.name, set.before}}, after = {{set.name, set.after}};
  for (const std::string& added : entries_gained(before, after, set.name)) {
    const auto came_with_it = [&](const std::string& file) {
      return base::is_within(file, base::normal_path(added));
    };
    if (std::ranges::any_of(files, came_with_it)) return true;
  }
  return std::ranges::any_of(entries_gained(after, before, set.name), [&](const std::string& removed) {
    return set.name == "LD_PRELOAD" || fault.code == Code::undefined_symbol ||
           base::exists(removed + "/" + base::base_name(fault.culprit));
  });
}

}  // namespace

Effect effect_on(const Fault& fault, const Trial& before, const Trial& after) {
  Effect effect;
  if (!after.ok && (before.ok || after.last_error() != before.last_error()))
    effect.next_error = after.last_error();
  if (is_among(after.faults, fault)) return effect;
  effect.kind = after.ok ? Effect::Kind::fixed : Effect::Kind::further;
  if (after.ok || after.timed_out) return effect;
  for (const Fault& other : after.faults) {
    if (!is_among(before.faults, other) && may_explain_a_failure(other)) effect.uncovered.push_back(other);
  }
  return effect;
}

bool may_be_caused_by(const Fault& fault, const Fix& fix) {
  if (!fault.has(kCannotLoad | kInInstalledFiles)) return true;
  if (!fix.all<AddRule>().empty() && fault.code == Code::undefined_symbol)
    return true;  // a scope hides symbols
  return std::ranges::any_of(fix.all<SetVariable>(),
                             [&](const SetVariable& set) { return may_be_caused_by_variable(fault, set); });
}

}  // namespace torchguard::tool
