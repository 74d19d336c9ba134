// Python source as statements. This is no parser: it knows only strings, comments, brackets and indentation.
#pragma once

#include <span>

#include "base/text.hpp"

namespace torchguard::tool {

// The identifier or keyword that the text starts with, or "".
std::string_view first_word_of(std::string_view text);

struct Statement {
  std::string_view text;  // the text of a compound statement ends before its colon
  size_t end = 0;         // the index of the first statement after its block
  size_t indent = 0;

  std::string_view keyword() const { return first_word_of(text); }
};

// In the order of the source, so a block follows its header. They refer to `source`.
std::vector<Statement> statements_of(std::string_view source);

struct Token {
  enum class Kind { word, string, other };

  Kind kind;
  std::string_view text;  // a word has its dots, and a string has no quotes

  bool is_word() const { return kind == Kind::word; }
  bool is_string() const { return kind == Kind::string; }
};

std::vector<Token> tokens_of(std::string_view statement);

// Whether a condition holds on Linux as a package is imported; nothing if it is about something else.
std::optional<bool> condition_holds(std::span<const Token> tokens);
inline std::optional<bool> condition_holds(std::string_view statement) {
  return condition_holds(tokens_of(statement));
}

}  // namespace torchguard::tool
