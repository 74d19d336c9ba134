#include "policy/scopes.hpp"

#include <dlfcn.h>
#include "base/paths.hpp"

namespace torchguard::policy {
namespace {

trace::Decision scope_decision(const Rule& rule, const std::string& name, const loader::Object& object) {
  trace::Decision decision;
  decision.action = trace::Action::allowed;
  decision.scope = rule.scope;
  decision.name = base::base_name(name);
  decision.found = object.path;
  decision.why = "its scope must be " + base::name_of(rule.scope);
  decision.rule = rule.place;
  decision.reason = rule.reason;
  return decision;
}

// Visits each loaded library that `root` needs, directly or not, with the name that it is needed by.
template <class Visit>
void for_each_dependency(const loader::Namespace& loaded, const loader::ObjectPtr& root, const Visit& visit) {
  for (const loader::ObjectPtr& below : loaded.closure(root)) {
    for (const std::string& name : below->elf.needed) {
      if (const loader::ObjectPtr needed = loaded.find(name)) visit(name, needed);
    }
  }
}

}  // namespace

bool has_scope_rules(const Policy& policy) {
  return std::ranges::any_of(policy.rules, [](const Rule& rule) { return rule.scope != Scope::unchanged; });
}

const Rule* scope_rule(const Policy& policy, Rulebook& book, const std::string& name,
                       const loader::Object& object, base::Strings askers) {
  if (!has_scope_rules(policy)) return nullptr;
  askers.push_back(object.path);
  book.set_askers(std::move(askers));
  const base::Strings names = {name, object.elf.soname, object.path, base::real_path(object.path)};
  for (const Rule& rule : policy.rules) {
    const auto is_named = [&](const std::string& each) {
      return !each.empty() && book.applies(rule, base::base_name(each));
    };
    if (rule.scope != Scope::unchanged && std::ranges::any_of(names, is_named)) return &rule;
  }
  return nullptr;
}

std::vector<trace::Decision> scope_decisions(const Policy& policy, Rulebook& book,
                                             const loader::Prediction& load, const loader::Namespace& loaded,
                                             int flags, bool enforces) {
  std::vector<trace::Decision> decisions;
  if (!has_scope_rules(policy)) return decisions;
  bool is_global = (flags & RTLD_GLOBAL) != 0;
  bool is_deep = (flags & RTLD_DEEPBIND) != 0;
  for (const loader::Resolution& resolution : load) {
    if (!resolution.object || (!resolution.fresh && !is_global)) continue;
    const auto consider = [&](const std::string& name, const loader::ObjectPtr& object) {
      const Rule* rule = scope_rule(policy, book, name, *object, askers_of(resolution, load));
      if (rule == nullptr) return;
      const bool changes = rule->scope == Scope::isolated ? resolution.fresh && !std::exchange(is_deep, true)
                                                          : !base::includes(loaded.global_scope(), object) &&
                                                                std::exchange(is_global, false);
      if (!changes) return;
      trace::Decision& decision = decisions.emplace_back(scope_decision(*rule, name, *object));
      decision.requester = resolution.requester->path;
      if (enforces) decision.action = trace::Action::rescoped;
    };
    consider(resolution.name, resolution.object);
    if (!resolution.fresh && is_global) for_each_dependency(loaded, resolution.object, consider);
  }
  return decisions;
}

int flags_after(const std::vector<trace::Decision>& decisions, int flags) {
  for (const trace::Decision& decision : decisions) {
    if (decision.action != trace::Action::rescoped) continue;
    flags = decision.scope == Scope::local ? flags & ~RTLD_GLOBAL : flags | RTLD_DEEPBIND;
  }
  return flags;
}

trace::Decision scope_out_of_reach(const Rule& rule, const std::string& name, const loader::Object& object) {
  trace::Decision decision = scope_decision(rule, name, object);
  decision.found_by = trace::Step::startup;
  decision.why += ", and no dlopen brought it in: it came with the program";
  return decision;
}

}  // namespace torchguard::policy
