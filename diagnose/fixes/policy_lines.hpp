// Fixes that are lines of a policy.
#pragma once

#include "trace/records.hpp"

namespace torchguard::diagnose {

trace::Fix scope_rule(const std::string& library, trace::Scope scope);

// A policy's strings are patterns. This one matches exactly `text`, and has its quotes.
std::string policy_string(const std::string& text);
std::string policy_list(const base::Strings& texts);

}  // namespace torchguard::diagnose
