#include "policy/parse.hpp"

#include "base/paths.hpp"
#include "base/toml.hpp"
#include "policy/presets.hpp"
#include "policy/toml_text.hpp"
#include "policy/variables.hpp"

namespace torchguard::policy {
namespace {

using base::Strings;

Strings section_keys() { return {"mode", "presets", "preload", "static_tls", "rule", "ignore"}; }

Strings top_keys() {
  Strings keys = section_keys();
  keys.insert(keys.begin(), "version");
  keys.emplace_back("profile");
  return keys;
}

std::string suggestion(std::string_view word, const Strings& choices) {
  const Strings near = base::nearest(word, choices);
  return near.empty() ? "; expected one of " + base::join(choices, ", ")
                      : "; did you mean `" + near[0] + "`?";
}

// What editors and word processors put in place of the characters that TOML wants.
std::string typing_hint(const std::string& line) {
  const auto has = [&](std::initializer_list<std::string_view> parts) {
    return std::any_of(parts.begin(), parts.end(), [&](auto part) { return base::contains(line, part); });
  };
  if (has({"“", "”", "‘", "’"})) return "; the line has curly quotes where TOML needs straight ones";
  if (has({"，", "＝", "［", "］", "＂", "＃"}))
    return "; the line has full-width punctuation where TOML needs ASCII";
  if (has({"\u00a0", "\u3000", "\u200b", "\ufeff"})) return "; the line has a non-ASCII or invisible space";
  if (has({"\\"})) return "; directories are separated by /";
  if (has({"True", "False", "TRUE", "FALSE"})) return "; write true or false in lower case";
  const size_t equals = line.find('=');
  if (equals != std::string::npos && !has({"\"", "'"}) && !base::trim(line.substr(equals + 1)).empty()) {
    return "; text needs quotes";
  }
  return "";
}

class Parser {
 public:
  Parser(std::string_view text, const std::string& file) : text_(text), file_(file) {
    if (text_.starts_with("\xef\xbb\xbf")) text_.remove_prefix(3);
  }

  toml::table document() const {
    check_text();
    return read_toml();
  }

  Policy parse(const std::string& profile, const Policy& under) {
    if (text_.size() > kLargestPolicy) fail(1, 1, "the file is larger than the limit of 256 KB");
    const toml::table root = document();
    check_version(root);
    check_keys(root, top_keys());
    Policy policy;
    policy.file = file_;
    policy.mode = under.mode;
    policy.presets = under.presets;
    read_section(root, policy);
    read_profiles(root, profile, policy);
    return policy;
  }

 private:
  std::string line_text(size_t line) const {
    const Strings lines = base::split(text_, "\n");
    std::string text = line >= 1 && line <= lines.size() ? lines[line - 1].substr(0, 300) : "";
    if (text.ends_with('\r')) text.pop_back();
    return text;
  }

  [[noreturn]] void fail(size_t line, size_t column, const std::string& cause) const {
    throw InvalidPolicy(file_ + ":" + std::to_string(line) + ":" + std::to_string(column) + ": " + cause,
                        line_text(line), column);
  }

  template <class Located>
  [[noreturn]] void fail(const Located& where, const std::string& cause) const {
    fail(where.source().begin.line, where.source().begin.column, cause);
  }

  std::string place(const toml::node& node) const {
    return file_ + ":" + std::to_string(node.source().begin.line);
  }

  // Encoding and nesting, before toml++ recurses into any of it.
  void check_text() const {
    if (text_.starts_with("\xff\xfe") || text_.starts_with("\xfe\xff") || text_.substr(0, 2).find('\0') < 2) {
      throw InvalidPolicy(file_ + ":1:1: the file is in UTF-16; save it as UTF-8");
    }
    size_t line = 1;
    size_t column = 1;
    for (size_t at = 0; at < text_.size(); ++column) {
      const size_t length = base::utf8_length(text_.substr(at));
      if (length == 0) fail(line, column, "this is not UTF-8; save the file as UTF-8, not GBK or Latin-1");
      if (text_[at] == '\r' && !text_.substr(at).starts_with("\r\n")) {
        fail(line, column, "a line ends in a bare carriage return; save the file with LF or CRLF line ends");
      }
      if (text_[at] == '\n') {
        ++line;
        column = 0;
      }
      at += length;
    }
    check_nesting();
  }

  // toml++ limits brackets but not the parts of a dotted key, and both cost stack in the host's thread.
  void check_nesting() const {
    size_t brackets = 0;
    size_t dots = 0;
    for (size_t at = 0; at < text_.size(); ++at) {
      const char c = text_[at];
      if (c == '#') at = std::min(text_.find('\n', at), text_.size()) - 1;
      if (c == '"' || c == '\'') at = end_of_string(at);
      if (c == '[' || c == '{') ++brackets;
      if ((c == ']' || c == '}') && brackets > 0) --brackets;
      dots = c == '\n' || c == '=' || c == ',' ? 0 : dots + static_cast<size_t>(c == '.');
      if (brackets <= kDeepestNesting && dots < kDeepestNesting) continue;
      const std::string_view before = text_.substr(0, at);
      fail(std::count(before.begin(), before.end(), '\n') + 1, at - before.rfind('\n'),
           "this nests deeper than the limit of 8 levels");
    }
  }

  size_t end_of_string(size_t start) const {
    const char quote = text_[start];
    const std::string triple(3, quote);
    const std::string mark = text_.substr(start).starts_with(triple) ? triple : triple.substr(2);
    for (size_t at = start + mark.size(); at < text_.size(); ++at) {
      if (mark.size() == 1 && text_[at] == '\n') return at;
      if (text_.substr(at).starts_with(mark)) {
        return mark.size() == 1 ? at : std::min(text_.find_first_not_of(quote, at), text_.size()) - 1;
      }
      if (quote == '"' && text_[at] == '\\') ++at;
    }
    return text_.size();
  }

  toml::table read_toml() const {
    toml::parse_result result = toml::parse(text_);
    if (result) return std::move(result).table();
    const toml::parse_error& error = result.error();
    fail(error, "not valid TOML: " + std::string(error.description()) +
                    typing_hint(line_text(error.source().begin.line)));
  }

  void check_version(const toml::table& root) const {
    const toml::node* node = root.get("version");
    if (node == nullptr) {
      check_keys(root, top_keys());
      fail(1, 1, "`version` is missing; start the file with `version = 1`");
    }
    const auto version = node->value_exact<int64_t>();
    if (!version || *version < 1)
      fail(*node, "`version` must be a whole number without quotes: `version = 1`");
    if (*version > kFormatVersion) {
      fail(*node, "this policy is version " + std::to_string(*version) +
                      ", and this torchguard reads up to version " + std::to_string(kFormatVersion) +
                      ": upgrade torchguard");
    }
  }

  void check_keys(const toml::table& table, const Strings& known) const {
    for (const auto& [key, value] : table) {
      if (base::includes(known, key.str())) continue;
      const bool belongs_on_top =
          base::includes(Strings{"version", "mode", "presets", "preload", "static_tls"}, key.str());
      const bool belongs_in_rule =
          base::includes(Strings{"library", "for", "from", "never", "required", "scope"}, key.str());
      fail(key, "unknown key `" + std::string(key.str()) + "`" +
                    (belongs_on_top    ? " here; move it above the first [[rule]] or [profile] line"
                     : belongs_in_rule ? " here; it belongs below a [[rule]] line"
                                       : suggestion(key.str(), known)));
    }
  }

  std::string text_of(const toml::node& node, const std::string& key) const {
    if (!node.is_string()) fail(node, "`" + key + "` must be text in quotes");
    return node.as_string()->get();
  }

  size_t choice_of(const toml::node& node, const std::string& key, const Strings& choices) const {
    const std::string value = text_of(node, key);
    const auto found = std::find(choices.begin(), choices.end(), value);
    if (found == choices.end())
      fail(node, "unknown " + key + " `" + value + "`" + suggestion(value, choices));
    return found - choices.begin();
  }

  bool flag_of(const toml::table& table, const std::string& key) const {
    const toml::node* node = table.get(key);
    if (node != nullptr && !node->is_boolean())
      fail(*node, "`" + key + "` must be true or false, without quotes");
    return node != nullptr && node->as_boolean()->get();
  }

  // Any list may be one string.
  static std::vector<const toml::node*> items_of(const toml::node* node) {
    if (node == nullptr) return {};
    if (!node->is_array()) return {node};
    std::vector<const toml::node*> items;
    for (const toml::node& item : *node->as_array()) items.push_back(&item);
    return items;
  }

  std::string entry_of(const toml::node& node, const std::string& key) const {
    std::string text = text_of(node, key);
    const auto reject = [&](const std::string& cause) { fail(node, "an entry of `" + key + "` " + cause); };
    if (text.empty()) reject("is empty");
    if (base::printable(text) != text) reject("has a control character; directories are separated by /");
    for (const std::string_view space : {" ", "\u00a0", "\u3000", "\u200b", "\ufeff"}) {
      if (text.starts_with(space) || text.ends_with(space)) reject("starts or ends with a space");
    }
    if (base::contains(text, "\\")) reject("has a backslash; directories are separated by /");
    return text;
  }

  std::string path_of(const toml::node& node, const std::string& key) const {
    std::string path = entry_of(node, key);
    if (const std::string fault = path_fault(path); !fault.empty()) fail(node, fault);
    return path;
  }

  std::string library_of(const toml::node& node) const {
    std::string name = entry_of(node, "library");
    if (base::contains(name, "/"))
      fail(node, "`library` takes a file name; put its directory in `from` or `never`");
    if (name.find_first_of(", ;{$") != std::string::npos) {
      fail(node, R"(`library` takes one name or glob per entry, as in ["libfoo.so*", "libbar.so*"])");
    }
    if (!base::has_wildcard(name) && !base::contains(name, ".")) {
      fail(node, "`" + name + "` would match no library; did you mean `" + name + ".so*`?");
    }
    return name;
  }

  Rule read_rule(const toml::node& node) {
    if (!node.is_table()) fail(node, "a rule must be a table that starts with [[rule]]");
    if (++rule_count_ > kMostRules) fail(node, "the file has more than the limit of 1000 rules");
    const toml::table& table = *node.as_table();
    check_keys(table,
               {"library", "for", "from", "never", "required", "reason", "when", "allow_bundled", "scope"});
    Rule rule;
    rule.place = place(table);
    for (const toml::node* item : items_of(table.get("library"))) rule.library.push_back(library_of(*item));
    for (const toml::node* item : items_of(table.get("from"))) rule.from.push_back(path_of(*item, "from"));
    for (const toml::node* item : items_of(table.get("never"))) rule.never.push_back(path_of(*item, "never"));
    for (const toml::node* item : items_of(table.get("for"))) rule.whose.push_back(path_of(*item, "for"));
    rule.required = flag_of(table, "required");
    rule.allow_bundled = flag_of(table, "allow_bundled");
    if (const toml::node* reason = table.get("reason")) rule.reason = text_of(*reason, "reason");
    if (const toml::node* when = table.get("when")) {
      rule.when =
          static_cast<When>(choice_of(*when, "when", {"always", "missing", "unloadable", "incompatible"}));
      if (rule.from.empty()) fail(*when, "`when` has no meaning without `from`");
    }
    if (const toml::node* scope = table.get("scope"))
      rule.scope = static_cast<Scope>(1 + choice_of(*scope, "scope", {"local", "isolated"}));
    if (const toml::node* whose = table.get("for"); whose != nullptr && (rule.whose.empty() || rule.required))
      fail(*whose, rule.required ? "`required` is about the whole process, so it takes no `for`"
                                 : "`for` is empty; leave it out for a rule about every load");
    if (rule.library.empty()) fail(table, "this rule names no `library`");
    if (table.contains("from") && rule.from.empty()) {
      fail(*table.get("from"), "`from` is empty; to forbid a library everywhere, write `never = \"/\"`");
    }
    if (rule.from.empty() && rule.never.empty() && !table.contains("required") && !table.contains("scope")) {
      fail(table, "this rule does nothing; add `from`, `never`, `scope` or `required = true`");
    }
    return rule;
  }

  trace::Ignore read_ignore(const toml::node& node) const {
    if (!node.is_table()) fail(node, "an ignore must be a table that starts with [[ignore]]");
    const toml::table& table = *node.as_table();
    check_keys(table, {"code", "culprit", "reason"});
    for (const std::string key : {"code", "reason"}) {
      if (!table.contains(key) || base::trim(text_of(*table.get(key), key)).empty())
        fail(table, "this ignore has no `" + key + "`");
    }
    constexpr auto kCodes = names_of(trace::Code());
    const auto code = static_cast<trace::Code>(
        1 + choice_of(*table.get("code"), "code", {kCodes.begin() + 1, kCodes.end()}));
    const toml::node* culprit = table.get("culprit");
    return {code, culprit != nullptr ? entry_of(*culprit, "culprit") : "*",
            text_of(*table.get("reason"), "reason")};
  }

  // Every thread's stack pays for it.
  uint64_t static_tls_of(const toml::node& node) const {
    constexpr int64_t kMost = 4 << 20;
    const auto bytes = node.value_exact<int64_t>();
    if (!bytes || *bytes < 0 || *bytes > kMost)
      fail(node, "`static_tls` must be a whole number of bytes without quotes, from 0 to 4194304");
    return *bytes;
  }

  // What a section sets replaces what was set before; its rules go in front.
  void read_section(const toml::table& table, Policy& policy) {
    if (const toml::node* mode = table.get("mode")) {
      if (mode->value<std::string>() == "off")
        fail(*mode, "a policy cannot turn the guard off; use `warn`, or TORCHGUARD_MODE=off");
      policy.mode = static_cast<Mode>(choice_of(*mode, "mode", {"enforce", "warn"}));
    }
    if (table.contains("presets")) policy.presets.clear();
    for (const toml::node* item : items_of(table.get("presets"))) {
      base::add_once(policy.presets, preset_names()[choice_of(*item, "preset", preset_names())]);
    }
    if (table.contains("preload")) policy.preload.clear();
    for (const toml::node* item : items_of(table.get("preload"))) {
      policy.preload.push_back({path_of(*item, "preload"), place(*item)});
    }
    if (const toml::node* bytes = table.get("static_tls")) policy.static_tls = static_tls_of(*bytes);
    const toml::node* ignores = table.get("ignore");
    if (ignores != nullptr && ignores->is_table())
      fail(*ignores, "an ignore starts with two brackets: [[ignore]]");
    for (const toml::node* item : items_of(ignores)) policy.ignores.push_back(read_ignore(*item));
    const toml::node* rules = table.get("rule");
    if (rules != nullptr && rules->is_table()) fail(*rules, "a rule starts with two brackets: [[rule]]");
    std::vector<Rule> added;
    for (const toml::node* item : items_of(rules)) added.push_back(read_rule(*item));
    policy.rules.insert(policy.rules.begin(), added.begin(), added.end());
  }

  // Every profile is checked, so that a slip in one shows on every machine.
  void read_profiles(const toml::table& root, const std::string& wanted, Policy& policy) {
    if (const toml::node* profiles = root.get("profile")) {
      if (!profiles->is_table())
        fail(*profiles, "a profile starts with [profile.NAME]; TORCHGUARD_PROFILE selects it");
      for (const auto& [name, section] : *profiles->as_table()) {
        if (!section.is_table()) fail(name, "a profile starts with [profile.NAME]");
        check_keys(*section.as_table(), section_keys());
        Policy unused;
        read_section(*section.as_table(), name.str() == wanted ? policy : unused);
        policy.profiles.emplace_back(name.str());
      }
    }
    policy.profile = wanted;
    if (wanted.empty() || base::includes(policy.profiles, wanted)) return;
    throw InvalidPolicy(
        file_ + ":1:1: there is no [profile." + wanted + "]" +
        (policy.profiles.empty() ? "; the file has no profiles" : suggestion(wanted, policy.profiles)));
  }

  std::string_view text_;
  const std::string& file_;
  size_t rule_count_ = 0;
};

}  // namespace

toml::table parse_toml(std::string_view text, const std::string& file) {
  return Parser(text, file).document();
}

Policy parse_policy(std::string_view text, const std::string& file, const std::string& profile,
                    const Policy& under) {
  return Parser(text, file).parse(profile, under);
}

}  // namespace torchguard::policy
