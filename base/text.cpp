#include "base/text.hpp"

#include <charconv>
#include <clocale>
#include <cstring>
#include <numeric>

namespace torchguard::base {
namespace {

// Edits, counting a swap of neighbours as one.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

bool steers_a_terminal(std::string_view character) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(character[i]); };
  if (character.size() == 1) return byte(0) < 0x20 || byte(0) == 0x7f;
  if (character.size() == 2) return byte(0) == 0xc2 && byte(1) < 0xa0;
  if (character.starts_with("\xe2\x80")) return byte(2) >= 0xa8 && byte(2) <= 0xae;
  if (character.starts_with("\xe2\x81")) return byte(2) >= 0xa6 && byte(2) <= 0xa9;
  return character == "\xef\xbf\xbe" || character == "\xef\xbf\xbf";  // not allowed in XML
}

}  // namespace

std::string value_of(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

Strings split(std::string_view text, std::string_view separators) {
  Strings fields;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    fields.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return fields;
}

std::string join(const Strings& parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; !from.empty() && (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1));
}

std::string lower_case(std::string text) {
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return text;
}

std::string hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text.append({kDigits[byte >> 4], kDigits[byte & 15]});
  return text;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  return error == std::errc{} && end == last ? std::optional(value) : std::nullopt;
}

std::string count_of(size_t count, std::string_view singular, std::string_view plural) {
  const std::string text = std::to_string(count) + " ";
  if (count != 1 && !plural.empty()) return text + std::string(plural);
  return text + std::string(singular) + (count == 1 ? "" : "s");
}

std::string list_some(const Strings& items, size_t most) {
  if (items.size() <= most) return join(items, ", ");
  const Strings shown(items.begin(), items.begin() + static_cast<ptrdiff_t>(most));
  return join(shown, ", ") + " and " + std::to_string(items.size() - most) + " more";
}

std::string error_text(int error) {
  // glibc hands out its static "C" locale here, so there is nothing to free.
  return strerror_l(error, newlocale(LC_ALL_MASK, "C", nullptr));
}

size_t utf8_length(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
  if (text.empty()) return 0;
  const unsigned lead = byte(0);
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  const unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  const unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  if (byte(1) < low || byte(1) > high) return 0;
  for (size_t i = 2; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
  }
  return length;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    const std::string_view character = text.substr(0, std::max<size_t>(length, 1));
    if (length == 0 || steers_a_terminal(character)) {
      for (const char& c : character) result += "\\x" + hex({&c, 1});
    } else {
      result += character;
    }
    text.remove_prefix(character.size());
  }
  return result;
}

std::string shell_words(Strings words) {
  std::transform(words.begin(), words.end(), words.begin(), shell_quote);
  return join(words, " ");
}

std::string shell_quote(std::string_view text) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
  std::string word(text);
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) return word;
  if (printable(word) == word) return "'" + replace_all(word, "'", "'\\''") + "'";
  return "$'" + printable(replace_all(replace_all(word, "\\", "\\\\"), "'", "\\'")) + "'";
}

Strings nearest(std::string_view word, const Strings& choices, size_t most) {
  const std::string wanted = lower_case(std::string(word));
  const size_t tolerance = std::clamp<size_t>(wanted.size() / 3, 2, 8);
  std::vector<std::pair<size_t, std::string>> ranked;
  for (const std::string& choice : choices) {
    const std::string other = lower_case(choice);
    const size_t gap = std::max(other.size(), wanted.size()) - std::min(other.size(), wanted.size());
    const size_t distance = gap > tolerance ? gap : edit_distance(wanted, other);
    const bool overlaps = wanted.size() >= 3 && (contains(other, wanted) || wanted.starts_with(other));
    if (distance <= tolerance || overlaps)
      ranked.emplace_back(2 * distance + (gap > 0 ? 1 : 0), choice);  // a swap is the likelier slip
  }
  std::sort(ranked.begin(), ranked.end());
  Strings best;
  for (const auto& entry : ranked) {
    if (best.size() < most) add_once(best, entry.second);
  }
  return best;
}

}  // namespace torchguard::base
