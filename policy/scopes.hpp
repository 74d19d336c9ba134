// The `scope` rules, which change the flags of a dlopen.
//
// The loader has no scope for a single library, so a rule acts on the whole dlopen that brings its library
// in. RTLD_DEEPBIND counts only when an object is mapped. RTLD_GLOBAL also promotes what is loaded already,
// so `local` holds against every later dlopen too.
#pragma once

#include "loader/prediction.hpp"
#include "policy/rulebook.hpp"

namespace torchguard::policy {

bool has_scope_rules(const Policy& policy);

// The rule that gives a library its scope, or null. It goes by the name that was asked for, the SONAME, and
// the file's own names. With `for`, the library or one of `askers` must lie there.
const Rule* scope_rule(const Policy& policy, Rulebook& book, const std::string& name,
                       const loader::Object& object, base::Strings askers = {});

// One decision for each flag of this load that a rule changes, or would if it were enforced.
std::vector<trace::Decision> scope_decisions(const Policy& policy, Rulebook& book,
                                             const loader::Prediction& load, const loader::Namespace& loaded,
                                             int flags, bool enforces);

int flags_after(const std::vector<trace::Decision>& decisions, int flags);

// For a library that came with the program, where no rule can reach it.
trace::Decision scope_out_of_reach(const Rule& rule, const std::string& name, const loader::Object& object);

}  // namespace torchguard::policy
