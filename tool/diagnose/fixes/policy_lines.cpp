#include "tool/diagnose/fixes/policy_lines.hpp"

#include "tool/process/failed_load.hpp"

namespace torchguard::tool {
namespace {

std::string string_or_list(const Strings& items) {
  return items.size() == 1 ? toml_string(items[0]) : toml_list(items);
}

Strings rule_members(const policy::Rule& rule, OneLibrary form) {
  const std::string library =
      form == OneLibrary::as_list ? toml_list(rule.library) : string_or_list(rule.library);
  Strings members = {"library = " + library};
  if (!rule.whose.empty()) members.push_back("for = " + string_or_list(rule.whose));
  if (!rule.from.empty()) members.push_back("from = " + string_or_list(rule.from));
  if (!rule.never.empty()) members.push_back("never = " + string_or_list(rule.never));
  if (rule.when != policy::When::always) members.push_back("when = " + toml_string(base::name_of(rule.when)));
  if (rule.scope != policy::Scope::unchanged)
    members.push_back("scope = " + toml_string(base::name_of(rule.scope)));
  if (rule.allow_bundled) members.emplace_back("allow_bundled = true");
  if (rule.required) members.emplace_back("required = true");
  if (!rule.reason.empty()) members.push_back("reason = " + toml_string(base::printable(rule.reason)));
  return members;
}

}  // namespace

// Special characters are escaped with brackets, since a policy allows no backslash.
std::string literal_pattern(const std::string& text) {
  return base::replace_all(base::replace_all(base::replace_all(text, "[", "[[]"), "*", "[*]"), "?", "[?]");
}

policy::Rule with_patterns(policy::Rule literal) {
  for (Strings* paths : {&literal.whose, &literal.from, &literal.never})
    std::ranges::transform(*paths, paths->begin(), literal_pattern);
  return literal;
}

std::string home_of(const std::string& file) {
  const std::string path = shown(file);
  const std::string site = base::site_directory(path);
  return site.empty() ? path : path.substr(0, path.find('/', site.size() + 1));
}

std::string toml_string(const std::string& text) {
  std::string quoted;
  trace::append_json_string(quoted, text);  // JSON's escapes are TOML's
  return quoted;
}

std::string toml_items(Strings items) {
  std::ranges::transform(items, items.begin(), toml_string);
  return base::join(items, ", ");
}

std::string toml_list(const Strings& items) {
  constexpr size_t kLongestLine = 88;
  if (const std::string line = toml_items(items); line.size() <= kLongestLine) return "[" + line + "]";
  std::string lines;
  for (const std::string& item : items) lines += "  " + toml_string(item) + ",\n";
  return "[\n" + lines + "]";
}

std::string rule_lines(const policy::Rule& rule, OneLibrary form) {
  return "[[rule]]\n" + base::join(rule_members(rule, form), "\n") + "\n";
}

std::string inline_rule(const policy::Rule& rule) {
  return "{ " + base::join(rule_members(rule, OneLibrary::as_string), ", ") + " }";
}

}  // namespace torchguard::tool
