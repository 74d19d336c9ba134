// The lines of a policy, as a person would write them.
#pragma once

#include "policy/policy.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {

// A policy's paths and names are patterns. This one matches `text` alone.
std::string literal_pattern(const std::string& text);

policy::Rule with_patterns(policy::Rule literal);

// What a rule's `for` names to be about this file: its package, or outside a site directory, the file itself.
std::string home_of(const std::string& file);

std::string toml_string(const std::string& text);
std::string toml_items(Strings items);        // "a", "b"
std::string toml_list(const Strings& items);  // in brackets, and an item a line if it is long

enum class OneLibrary { as_string, as_list };

std::string rule_lines(const policy::Rule& rule, OneLibrary form = OneLibrary::as_string);
std::string inline_rule(const policy::Rule& rule);  // as an item of `rule = [...]`

}  // namespace torchguard::tool
