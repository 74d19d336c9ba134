// The lines of a policy, as a person would write them, and the fixes that are such lines.
#pragma once

#include "policy/policy.hpp"

namespace torchguard::diagnose {

// A policy's paths and names are patterns. This one matches `text` alone.
std::string literal_pattern(const std::string& text);

std::string toml_string(const std::string& text);
std::string toml_items(base::Strings items);        // "a", "b"
std::string toml_list(const base::Strings& items);  // in brackets, and an item a line if it is long

enum class OneLibrary { as_string, as_list };

std::string rule_lines(const policy::Rule& rule, OneLibrary form = OneLibrary::as_string);
std::string inline_rule(const policy::Rule& rule);  // as an item of `rule = [...]`

trace::Fix scope_rule(const std::string& library, trace::Scope scope);

}  // namespace torchguard::diagnose
