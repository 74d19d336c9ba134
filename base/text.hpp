// Strings, and making arbitrary bytes safe for a terminal or a shell.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace torchguard::base {

using Strings = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

inline constexpr std::string_view kNul{"\0", 1};

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

template <class Range, class Value>
bool includes(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

// Appends `value` unless it is already there.
template <class Element, class Value>
void add_once(std::vector<Element>& list, const Value& value) {
  if (!includes(list, value)) list.emplace_back(value);
}

// "" when unset.
std::string value_of(const Environment& environment, const std::string& name);

// Keeps empty fields; empty text has none.
Strings split(std::string_view text, std::string_view separators);
std::string join(const Strings& parts, std::string_view separator);
std::string replace_all(std::string text, std::string_view from, std::string_view to);
std::string trim(std::string_view text);
std::string lower_case(std::string text);
std::string hex(std::string_view bytes);
std::optional<int64_t> parse_integer(std::string_view text);

// "1 rank", "2 ranks".
std::string count_of(size_t count, std::string_view singular, std::string_view plural = {});

// "a, b, c and 4 more".
std::string list_some(const Strings& items, size_t most = 3);

// strerror in English, whatever the locale.
std::string error_text(int error);

// The length of the well-formed UTF-8 character that starts `text`, or 0.
size_t utf8_length(std::string_view text);

// Control characters, direction overrides and bytes that are not UTF-8 become \xNN.
std::string printable(std::string_view text);

// One shell word that is also safe to print.
std::string shell_quote(std::string_view text);
// A command, as a shell would take it.
std::string shell_words(Strings words);

// The choices that `word` could be a slip for, best first.
Strings nearest(std::string_view word, const Strings& choices, size_t most = 1);

}  // namespace torchguard::base
