// Python source as statements. This is no parser: it knows only strings, comments, brackets and indentation.
#pragma once

#include "base/text.hpp"

namespace torchguard::tool {

struct Statement {
  std::string_view text;  // a compound one's ends before its colon
  size_t end = 0;         // the index after its block
  size_t indent = 0;

  std::string_view keyword() const;
};

// They refer to `source`.
std::vector<Statement> statements_of(std::string_view source);

struct Token {
  enum class Kind { word, string, other };

  Kind kind;
  std::string_view text;  // a word has its dots, and a string has no quotes
};

std::vector<Token> tokens_of(std::string_view statement);

// Whether a condition holds on Linux as a package is imported; nothing if it is about something else.
std::optional<bool> condition_holds(std::string_view statement);

}  // namespace torchguard::tool
