#include "tool/world/python_text.hpp"

#include <utility>

#include "base/paths.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {
namespace {

bool is_in_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         static_cast<unsigned char>(c) >= 0x80;
}
bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\f'; }
bool is_quote(char c) { return c == '"' || c == '\''; }
size_t quote_length(std::string_view text, size_t at) {
  return text.substr(at, 3) == std::string(3, text[at]) ? 3 : 1;
}

// The place after the string that starts here. One that is not closed ends with its line.
size_t skip_string(std::string_view text, size_t at) {
  const std::string_view quote = text.substr(at, quote_length(text, at));
  at += quote.size();
  // Most of a package's text is docstrings, and most of those have no escape.
  if (const size_t end = quote.size() == 3 ? text.find(quote, at) : at;
      end < text.size() && text[end - 1] != '\\')
    at = end;
  for (; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] == quote[0] && text.substr(at).starts_with(quote)) return at + quote.size();
    if (text[at] == '\n' && quote.size() == 1) break;
  }
  return std::min(at, text.size());
}

// At a line break, a comment, a semicolon, or the colon of a compound statement.
size_t statement_end(std::string_view text, size_t at, bool is_compound) {
  for (int depth = 0; at < text.size(); ++at) {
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
        at = std::min(text.find('\n', at), text.size());
        break;
      case ':':
        if (!is_compound) break;
        [[fallthrough]];
      case ';':
      case '\n':
        if (depth <= 0) return at;
        break;
      default: break;
    }
  }
  return text.size();
}

std::optional<bool> term_holds(const std::vector<Token>& tokens) {
  static const Strings kOfTheSystem = {"*platform*", "*os.name", "*system*", "*uname*"};
  static const Strings kOurs = {"linux*", "posix", "*_linux", "cpython"};
  static const Strings kOthers = {"win*",  "nt",       "darwin",     "mac*",  "*bsd*",   "cygwin",
                                  "ios",   "android",  "emscripten", "wasi",  "sunos*",  "aix",
                                  "java*", "pypy",     "*_windows",  "*_win", "*_win32", "*_macos",
                                  "*_mac", "*_darwin", "*_osx",      "*_pypy"};
  bool is_about_it = false, names_ours = false, names_another = false, is_negated = false;
  for (const Token& token : tokens) {
    const std::string text = base::lower_case(std::string(token.text));
    is_negated ^= token.kind != Token::Kind::string && (text == "not" || text == "!");
    // A flag counts by its name, as IS_WINDOWS does, and a string if the system is compared with it.
    const bool is_word = token.kind == Token::Kind::word;
    const bool is_flag = is_word && !base::matches_any(kOfTheSystem, text);
    const bool is_never = token.text == "False" || text.ends_with("type_checking") || text == "__main__";
    names_ours = names_ours || ((is_flag || !is_word) && base::matches_any(kOurs, text));
    const bool is_another = is_never || ((is_flag || !is_word) && base::matches_any(kOthers, text));
    names_another = names_another || is_another;
    is_about_it = is_about_it || is_never || (is_word && (!is_flag || is_another || names_ours));
  }
  if (!is_about_it || !(names_ours || names_another)) return std::nullopt;
  return names_ours != is_negated;
}

}  // namespace

std::string_view Statement::keyword() const {
  return text.substr(0, std::ranges::find_if_not(text, is_in_word) - text.begin());
}

std::vector<Statement> statements_of(std::string_view source) {
  constexpr std::array<std::string_view, 12> kCompound = {"if",  "elif",  "else", "try", "except", "finally",
                                                          "for", "while", "with", "def", "class",  "async"};
  std::vector<Statement> statements;
  std::vector<size_t> open;
  size_t indent = 0;
  bool starts_line = true;
  for (size_t at = source.starts_with("\xef\xbb\xbf") ? 3 : 0; at < source.size();) {
    const size_t start = std::find_if_not(source.begin() + at, source.end(), is_blank) - source.begin();
    if (starts_line) indent = start - at;
    if (start == source.size() || source[start] == '\n' || source[start] == '#') {
      at = std::min(source.find('\n', start), source.size()) + 1;
      starts_line = true;
      continue;
    }
    const size_t end =
        statement_end(source, start, base::includes(kCompound, Statement{source.substr(start)}.keyword()));
    for (; !open.empty() && statements[open.back()].indent >= indent; open.pop_back())
      statements[open.back()].end = statements.size();
    open.push_back(statements.size());
    statements.push_back({source.substr(start, end - start), 0, indent});
    const char after = end < source.size() ? source[end] : '\n';
    indent += after == ':' ? 1 : 0;
    starts_line = false;
    at = end + (after == ':' || after == ';' ? 1 : 0);
  }
  for (const size_t index : open) statements[index].end = statements.size();
  return statements;
}

std::vector<Token> tokens_of(std::string_view statement) {
  std::vector<Token> tokens;
  for (size_t at = 0; at < statement.size();) {
    const size_t start = at++;
    const char c = statement[start];
    if (is_quote(c)) {
      // What stands right before it is a prefix, such as f.
      if (start > 0 && is_in_word(statement[start - 1]) && tokens.back().text.size() <= 2) tokens.pop_back();
      const size_t quote = quote_length(statement, start);
      at = skip_string(statement, start);
      tokens.push_back({Token::Kind::string,
                        statement.substr(start + quote, std::max(at - start, 2 * quote) - 2 * quote)});
    } else if (is_in_word(c) || c == '.') {
      while (at < statement.size() && (is_in_word(statement[at]) || statement[at] == '.')) ++at;
      tokens.push_back({Token::Kind::word, statement.substr(start, at - start)});
    } else if (c == '#') {
      at = std::min(statement.find('\n', at), statement.size());
    } else if (std::isspace(c) == 0 && c != '\\') {
      tokens.push_back({Token::Kind::other, statement.substr(start, 1)});
    }
  }
  return tokens;
}

std::optional<bool> condition_holds(std::string_view statement) {
  // `and` binds more tightly than `or`, and brackets are left aside. 1 is unknown, between false and true.
  int any = 0, all = 2;
  std::vector<Token> term;
  std::vector<Token> tokens = tokens_of(statement);
  tokens.push_back({Token::Kind::word, "or"});
  for (const Token& token : tokens) {
    if (token.kind != Token::Kind::word || (token.text != "and" && token.text != "or")) {
      term.push_back(token);
      continue;
    }
    const std::optional<bool> holds = term_holds(std::exchange(term, {}));
    all = std::min(all, holds ? 2 * static_cast<int>(*holds) : 1);
    if (token.text == "or") any = std::max(any, std::exchange(all, 2));
  }
  return any == 1 ? std::nullopt : std::optional(any == 2);
}

}  // namespace torchguard::tool
