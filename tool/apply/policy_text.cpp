#include "tool/apply/policy_text.hpp"

#include <fmt/format.h>

#include "base/paths.hpp"
#include "base/toml.hpp"
#include "tool/diagnose/fixes/policy_lines.hpp"
#include "tool/world/project.hpp"

namespace torchguard::tool {
namespace {

// Only a rule has a `reason` key, so a setting gets a comment.
std::string reason_comment(const std::string& subject, const std::string& reason) {
  if (reason.empty()) return "";
  return "# reason for " + subject + ": " + base::printable(reason) + "\n";
}

}  // namespace

PolicyText::PolicyText(std::string text, std::string profile)
    : text_(std::move(text)),
      profile_(std::move(profile)),
      first_(text_.starts_with("\xef\xbb\xbf") ? 3 : 0),
      newline_(base::contains(text_, "\r\n") ? "\r\n" : "\n") {
  if (!text_.ends_with('\n')) text_ += newline_;
}

size_t PolicyText::line_start(size_t at) const { return std::max(text_.rfind('\n', at) + 1, first_); }

std::optional<PolicyText::ValueSpan> PolicyText::find(const std::string& key, bool in_profile) const {
  const toml::parse_result root = toml::parse(std::string_view(text_).substr(first_));
  const toml::node* node = (in_profile ? root["profile"][profile_][key] : root[key]).node();
  if (node == nullptr) return std::nullopt;
  const auto offset = [&](const toml::source_position& place) {
    return offset_in_toml(text_, place.line, place.column);
  };
  ValueSpan span{offset(node->source().begin), offset(node->source().end)};
  const toml::array* list = node->as_array();
  if (list != nullptr && !list->empty()) span.end_of_last_item = offset(list->back().source().end);
  return span;
}

std::optional<PolicyText::ValueSpan> PolicyText::find_setting(const std::string& key) const {
  const std::optional<ValueSpan> of_profile = find(key, true);
  return of_profile ? of_profile : find(key, false);
}

void PolicyText::insert(size_t at, const std::string& lines, size_t replaced) {
  const std::string added = base::replace_all(lines, "\n", newline_);
  // A hunk has whole lines, so an insertion within a line records all of that line.
  size_t start = at;
  std::string before;
  if (!added.ends_with('\n')) {
    start = line_start(at);
    before = text_.substr(start, text_.find('\n', at) + 1 - start);
  }
  text_.replace(at, replaced, added);
  if (!added.empty())
    edits_.push_back({before, text_.substr(start, before.size() + added.size() - replaced)});
}

std::string without_edits(std::string text, const std::vector<Hunk>& edits) {
  for (auto edit = edits.rbegin(); edit != edits.rend(); ++edit) {
    if (const size_t at = text.rfind(edit->after); at != std::string::npos)
      text.replace(at, edit->after.size(), edit->before);
  }
  return text;
}

// After the other settings, since a key below a [[rule]] line would belong to that rule.
void PolicyText::add_setting(const std::string& lines) {
  size_t last = 0;
  for (const char* key : {"version", "mode", "presets", "preload", "static_tls"})
    last = std::max(last, find(key, false).value_or(ValueSpan()).end);
  insert(text_.find('\n', last) + 1, lines);
}

void PolicyText::add_to_list(const ValueSpan& list, const std::string& items) {
  const size_t bracket = list.end - 1;
  const size_t last = list.end_of_last_item;
  if (text_[list.begin] != '[') {  // one string
    insert(list.end, ", " + items + "]");
    insert(list.begin, "[");
  } else if (last == 0) {
    insert(bracket, items);
  } else if (line_start(bracket) < last) {
    insert(last, ", " + items);
  } else {
    add_line_to_list(list, items);
  }
}

// For a list whose closing bracket has a line of its own. A comment after the last item stays with that item.
void PolicyText::add_line_to_list(const ValueSpan& list, const std::string& items) {
  const size_t bracket = list.end - 1;
  const size_t last = list.end_of_last_item;
  const size_t indented = line_start(last - 1);
  const std::string indent = text_.substr(indented, text_.find_first_not_of(" \t", indented) - indented);
  const bool has_comma =
      std::ranges::any_of(base::split(text_.substr(last, bracket - last), "\n"),
                          [](const std::string& text) { return base::trim(text).starts_with(','); });
  insert(line_start(bracket), indent + items + ",\n");
  if (!has_comma) insert(last, ",");
}

std::string PolicyText::add_preloads(const Strings& paths, const std::string& reason) {
  Strings names;
  for (const std::string& path : paths) names.push_back(base::base_name(path));
  const std::string comment = reason_comment(base::join(names, ", "), reason);
  std::string added = comment + "preload = [" + toml_items(paths) + "]\n";
  if (const std::optional<ValueSpan> list = find_setting("preload")) {
    add_to_list(*list, toml_items(paths));
    insert(line_start(list->begin), comment);
  } else {
    add_setting(added);
  }
  return added;
}

std::string PolicyText::set_static_tls(uint64_t bytes, const std::string& reason) {
  const std::string comment = reason_comment("static_tls", reason);
  std::string added = fmt::format("{}static_tls = {}\n", comment, bytes);
  if (const std::optional<ValueSpan> number = find_setting("static_tls")) {
    insert(number->begin, std::to_string(bytes), number->end - number->begin);
    insert(line_start(number->begin), comment);
  } else {
    add_setting(added);
  }
  return added;
}

std::string PolicyText::add_rule(const policy::Rule& rule) {
  std::string added = rule_lines(rule);
  const std::optional<ValueSpan> rules = find("rule", false);
  // TOML allows no [[rule]] after `rule = [...]`.
  if (rules && text_[rules->begin] == '[' && text_[rules->begin + 1] != '[') {
    add_to_list(*rules, inline_rule(rule));
  } else {
    insert(text_.size(), "\n" + added);
  }
  return added;
}

}  // namespace torchguard::tool
