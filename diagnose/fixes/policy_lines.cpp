#include "diagnose/fixes/policy_lines.hpp"

#include "base/paths.hpp"

namespace torchguard::diagnose {

std::string policy_string(const std::string& text) {
  std::string quoted;
  trace::append_json_string(quoted, base::escape_glob(text));  // JSON's escapes are TOML's
  return quoted;
}

std::string policy_list(const base::Strings& texts) {
  base::Strings items;
  for (const std::string& text : texts) items.push_back(policy_string(text));
  return "[" + base::join(items, ", ") + "]";
}

trace::Fix scope_rule(const std::string& library, trace::Scope scope) {
  trace::Fix fix;
  fix.text = (scope == trace::Scope::local ? "keep " + library + " out of the global scope"
                                           : "let " + library + " bind to its own symbols first") +
             ", with scope = \"" + base::name_of(scope) + "\" in the policy";
  fix.policy =
      "[[rule]]\nlibrary = " + policy_string(library) + "\nscope = \"" + base::name_of(scope) + "\"\n";
  return fix;
}

}  // namespace torchguard::diagnose
