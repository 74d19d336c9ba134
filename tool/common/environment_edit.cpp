#include "tool/common/environment_edit.hpp"

namespace torchguard::tool {
namespace {

struct ListSyntax {
  const char* name;
  const char* separators;
  const char* unsafe;
  bool last_wins = false;
};

constexpr ListSyntax kLists[] = {{"LD_PRELOAD", ": ", ": $"},
                                 {"LD_LIBRARY_PATH", ":;", ":;$"},
                                 {"PYTHONPATH", ":", ":"},
                                 {"GLIBC_TUNABLES", ":", ":", true}};

ListSyntax syntax_of(const std::string& name) {
  for (const ListSyntax& syntax : kLists) {
    if (name == syntax.name) return syntax;
  }
  return {nullptr, ":", ":"};
}

}  // namespace

Strings list_entries(const base::Environment& environment, const std::string& name) {
  return base::split(base::value_of(environment, name), syntax_of(name).separators);
}

Strings entries_gained(const base::Environment& before, const base::Environment& after,
                       const std::string& name) {
  const Strings old = list_entries(before, name);
  Strings entries = list_entries(after, name);
  std::erase_if(entries,
                [&](const std::string& entry) { return entry.empty() || base::includes(old, entry); });
  return entries;
}

bool is_list_variable(const std::string& name) { return syntax_of(name).name != nullptr; }

EnvironmentEdit& EnvironmentEdit::set(const std::string& name, const std::string& value) {
  after_.erase(name);
  if (!value.empty()) after_[name] = value;
  base::add_once(changed_, name);
  return *this;
}

EnvironmentEdit& EnvironmentEdit::put_first(const std::string& name, const Strings& entries) {
  Strings list;
  for (const std::string& entry : entries) {
    if (entry.find_first_of(syntax_of(name).unsafe) != std::string::npos) return *this;
    base::add_once(list, entry);
  }
  take_out(name, [&](const std::string& entry) { return base::includes(entries, entry); });
  if (const std::string rest = base::value_of(after_, name); !rest.empty()) list.push_back(rest);
  return set(name, base::join(list, ":"));
}

EnvironmentEdit& EnvironmentEdit::take_out(const std::string& name,
                                           const std::function<bool(const std::string&)>& matches) {
  Strings entries = list_entries(after_, name);
  return std::erase_if(entries, matches) == 0 ? *this : set(name, base::join(entries, ":"));
}

EnvironmentEdit& EnvironmentEdit::set_tunable(const std::string& tunable, const std::string& value) {
  const std::string name = "GLIBC_TUNABLES";
  take_out(name, [&](const std::string& entry) { return entry.starts_with(tunable + "="); });
  Strings entries = list_entries(after_, name);
  entries.push_back(tunable + "=" + value);
  return set(name, base::join(entries, ":"));
}

std::string EnvironmentEdit::shell_line(const std::string& name) const {
  const std::string old = base::value_of(before_, name);
  const std::string value = base::value_of(after_, name);
  if (value.empty()) return "unset " + name;
  const std::string start = "export " + name + "=";
  if (!is_list_variable(name)) return start + base::shell_quote(value);
  const size_t kept = old.empty() ? 0 : old.size() + 1;
  // The shell may not have the variable, and an empty entry would mean the working directory.
  if (syntax_of(name).last_wins) {
    if (old.empty() || value.starts_with(old + ":"))
      return start + "${" + name + ":+\"$" + name + ":\"}" + base::shell_quote(value.substr(kept));
  } else if (old.empty() || value.ends_with(":" + old)) {
    const std::string added = value.substr(0, value.size() - kept);
    return start + base::shell_quote(added) + "${" + name + ":+\":$" + name + "\"}";
  }
  return start + base::shell_quote(value);
}

Strings EnvironmentEdit::shell_lines() const {
  Strings lines;
  for (const std::string& name : changed_) lines.push_back(shell_line(name));
  return lines;
}

}  // namespace torchguard::tool
