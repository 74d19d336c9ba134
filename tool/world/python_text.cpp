#include "tool/world/python_text.hpp"

#include <array>

namespace torchguard::tool {
namespace {

// A scan reads many megabytes of Python, so characters are classified by table.
class CharacterSet {
 public:
  constexpr explicit CharacterSet(std::string_view members) {
    for (const unsigned char c : members) has_[c] = true;
  }
  constexpr CharacterSet with(std::string_view members) const {
    CharacterSet larger = *this;
    for (const unsigned char c : members) larger.has_[c] = true;
    return larger;
  }
  constexpr CharacterSet with_non_ascii() const {
    CharacterSet larger = *this;
    for (size_t c = 0x80; c < has_.size(); ++c) larger.has_[c] = true;
    return larger;
  }

  bool has(char c) const { return has_[static_cast<unsigned char>(c)]; }
  // The position of the first member from `at` on, or else the size of the text.
  size_t find(std::string_view text, size_t at) const {
    if (at >= text.size()) return text.size();
    return std::find_if(text.begin() + at, text.end(), [this](char c) { return has(c); }) - text.begin();
  }
  // The same for the first character that is not a member.
  size_t skip(std::string_view text, size_t at) const {
    while (at < text.size() && has(text[at])) ++at;
    return at;
  }

 private:
  std::array<bool, 256> has_{};
};

constexpr CharacterSet kIdentifierCharacters =
    CharacterSet("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_").with_non_ascii();
constexpr CharacterSet kDottedNameCharacters = kIdentifierCharacters.with(".");
constexpr CharacterSet kIndentation(" \t\r\f");
constexpr CharacterSet kBetweenTokens = kIndentation.with("\n\v\\");
constexpr CharacterSet kSpecialInString("\"'\\\n");
constexpr CharacterSet kSpecialInStatement = kSpecialInString.with("()[]{}#:;");

size_t end_of_line(std::string_view text, size_t at) { return std::min(text.find('\n', at), text.size()); }

bool is_triple_quote(std::string_view text, size_t at) {
  return at + 2 < text.size() && text[at + 1] == text[at] && text[at + 2] == text[at];
}

// Each of these returns the position after the string that starts at `at`.
size_t skip_triple_quoted(std::string_view text, size_t at) {
  const std::string_view quotes = text.substr(at, 3);
  at += quotes.size();
  // Most of a package's text is docstrings, and escapes matter only if one stands before the closing quotes.
  if (const size_t end = text.find(quotes, at); end < text.size() && text[end - 1] != '\\')
    return end + quotes.size();
  for (; at < text.size(); ++at) {
    if (text[at] == quotes[0] && is_triple_quote(text, at)) return at + quotes.size();
    if (text[at] == '\\') ++at;
  }
  return text.size();
}

// A string that is not closed ends with its line.
size_t skip_single_quoted(std::string_view text, size_t at) {
  const char quote = text[at];
  while ((at = kSpecialInString.find(text, at + 1)) < text.size()) {
    if (text[at] == quote) return at + 1;
    if (text[at] == '\n') return at;
    if (text[at] == '\\') ++at;
  }
  return text.size();
}

size_t skip_string(std::string_view text, size_t at) {
  return is_triple_quote(text, at) ? skip_triple_quoted(text, at) : skip_single_quoted(text, at);
}

bool is_compound(std::string_view statement) {
  const std::string_view word = first_word_of(statement);
  return word == "if" || word == "elif" || word == "else" || word == "try" || word == "except" ||
         word == "finally" || word == "for" || word == "while" || word == "with" || word == "def" ||
         word == "class" || word == "async";
}

// A statement ends at a line break, a comment, a semicolon, or the colon of a compound statement.
size_t statement_end(std::string_view text, size_t start) {
  int depth = 0;  // of brackets
  for (size_t at = start; (at = kSpecialInStatement.find(text, at)) < text.size(); ++at) {
    switch (text[at]) {
      case '"':
      case '\'': at = skip_string(text, at) - 1; break;
      case '(':
      case '[':
      case '{': ++depth; break;
      case ')':
      case ']':
      case '}': --depth; break;
      case '\\': at += text.substr(at + 1).starts_with("\r\n") ? 2 : 1; break;
      case '#':
        if (depth <= 0) return at;
        at = end_of_line(text, at);
        break;
      case ':':
        if (depth <= 0 && is_compound(text.substr(start))) return at;
        break;
      default:  // a semicolon or a line break
        if (depth <= 0) return at;
    }
  }
  return text.size();
}

// Each of these takes a name or a string in lower case.
bool asks_for_the_system(std::string_view name) {
  return base::contains(name, "platform") || base::contains(name, "system") ||
         base::contains(name, "uname") || name.ends_with("os.name");
}

bool names_this_system(std::string_view name) {
  return name.starts_with("linux") || name.ends_with("_linux") || name == "posix" || name == "cpython";
}

bool names_another_system(std::string_view name) {
  using Names = std::initializer_list<std::string_view>;
  static const Names kWhole = {"nt",         "darwin", "cygwin", "ios", "android",
                               "emscripten", "wasi",   "aix",    "pypy"};
  static const Names kLastParts = {"_windows", "_win",    "_win32", "_macos",
                                   "_mac",     "_darwin", "_osx",   "_pypy"};
  const std::string_view last_part = name.substr(std::min(name.rfind('_'), name.size()));
  return name.starts_with("win") || name.starts_with("mac") || name.starts_with("sunos") ||
         name.starts_with("java") || base::contains(name, "bsd") || base::includes(kWhole, name) ||
         base::includes(kLastParts, last_part);
}

// A term is a part of a condition without `and` and `or`. A flag counts by its name, as IS_WINDOWS does, and
// a string counts if the system is compared with it.
std::optional<bool> term_holds(std::span<const Token> term) {
  bool is_about_the_system = false;
  bool names_ours = false;
  bool names_another = false;
  bool is_negated = false;
  for (const Token& token : term) {
    if (token.kind == Token::Kind::other) {
      if (token.text == "!") is_negated = !is_negated;
      continue;
    }
    const std::string text = base::lower_case(std::string(token.text));
    if (token.is_word() && text == "not") is_negated = !is_negated;
    // What is never true during an import counts as another system.
    if (token.text == "False" || text.ends_with("type_checking") || text == "__main__")
      is_about_the_system = names_another = true;
    if (token.is_word() && asks_for_the_system(text)) {
      is_about_the_system = true;
      continue;
    }
    const bool is_another = names_another_system(text);
    names_another = names_another || is_another;
    names_ours = names_ours || names_this_system(text);
    if (token.is_word() && (is_another || names_ours)) is_about_the_system = true;
  }
  if (!is_about_the_system || !(names_ours || names_another)) return std::nullopt;
  return names_ours != is_negated;
}

// In this order, `and` is the minimum and `or` the maximum.
enum class Truth { no, unknown, yes };

Truth truth_of(std::span<const Token> term) {
  const std::optional<bool> holds = term_holds(term);
  if (!holds) return Truth::unknown;
  return *holds ? Truth::yes : Truth::no;
}

}  // namespace

std::string_view first_word_of(std::string_view text) {
  return text.substr(0, kIdentifierCharacters.skip(text, 0));
}

// This and tokens_of are flattened because their helpers run for every few characters.
[[gnu::flatten]] std::vector<Statement> statements_of(std::string_view source) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr size_t kDeepestBlock = 100;  // Python refuses more
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  std::vector<Statement> statements;
  std::vector<size_t> open;  // the statements whose blocks may go on, outermost first
  size_t indent = 0;
  bool starts_line = true;
  for (size_t at = 0; at < source.size();) {
    const size_t start = kIndentation.skip(source, at);
    if (start == source.size()) break;
    if (source[start] == '\n' || source[start] == '#') {
      at = source[start] == '\n' ? start + 1 : end_of_line(source, start);
      starts_line = true;
      continue;
    }
    if (starts_line) indent = start - at;
    starts_line = false;
    for (; !open.empty() && statements[open.back()].indent >= indent; open.pop_back())
      statements[open.back()].end = statements.size();
    if (open.size() > kDeepestBlock) break;
    open.push_back(statements.size());
    at = statement_end(source, start);
    statements.push_back({source.substr(start, at - start), 0, indent});
    if (at == source.size()) break;
    if (source[at] == ':') ++indent;  // for a block on the same line
    if (source[at] == ':' || source[at] == ';') ++at;
  }
  for (const size_t index : open) statements[index].end = statements.size();
  return statements;
}

[[gnu::flatten]] std::vector<Token> tokens_of(std::string_view statement) {
  constexpr size_t kUsualCount = 32;
  std::vector<Token> tokens;
  tokens.reserve(kUsualCount);
  for (size_t at = 0; (at = kBetweenTokens.skip(statement, at)) < statement.size();) {
    const size_t start = at;
    const char c = statement[start];
    if (kDottedNameCharacters.has(c)) {
      at = kDottedNameCharacters.skip(statement, start);
      tokens.push_back({Token::Kind::word, {&statement[start], at - start}});
    } else if (c == '"' || c == '\'') {
      // A short word right before a string is its prefix, such as f.
      if (start > 0 && kIdentifierCharacters.has(statement[start - 1]) && tokens.back().text.size() <= 2)
        tokens.pop_back();
      const size_t quotes = is_triple_quote(statement, start) ? 3 : 1;
      at = skip_string(statement, start);
      const size_t length = std::max(at - start, 2 * quotes) - 2 * quotes;
      tokens.push_back({Token::Kind::string, statement.substr(start + quotes, length)});
    } else if (c == '#') {
      at = end_of_line(statement, start);
    } else {
      tokens.push_back({Token::Kind::other, {&statement[at++], 1}});
    }
  }
  return tokens;
}

// `and` binds more tightly than `or`. Brackets are ignored.
std::optional<bool> condition_holds(std::span<const Token> tokens) {
  Truth whole = Truth::no;
  Truth conjunction = Truth::yes;
  size_t term_start = 0;
  for (size_t i = 0; i <= tokens.size(); ++i) {
    const bool ends_conjunction = i == tokens.size() || (tokens[i].is_word() && tokens[i].text == "or");
    const bool ends_term = ends_conjunction || (tokens[i].is_word() && tokens[i].text == "and");
    if (!ends_term) continue;
    conjunction = std::min(conjunction, truth_of(tokens.subspan(term_start, i - term_start)));
    term_start = i + 1;
    if (!ends_conjunction) continue;
    whole = std::max(whole, conjunction);
    conjunction = Truth::yes;
  }
  if (whole == Truth::unknown) return std::nullopt;
  return whole == Truth::yes;
}

}  // namespace torchguard::tool
