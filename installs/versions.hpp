// Versions and version specifiers of Python packages (PEP 440).
#pragma once

#include <variant>

#include "base/text.hpp"

namespace torchguard::installs {

struct Version {
  // Nothing if the text is no version.
  static std::optional<Version> parse(std::string_view text);

  int64_t epoch = 0;
  std::vector<int64_t> release;
  std::optional<std::pair<char, int64_t>> pre;  // 'a', 'b' or 'r', and its number
  std::optional<int64_t> post;
  std::optional<int64_t> dev;
  std::vector<std::variant<std::string, int64_t>> local;  // a number ranks above a word
};

// Negative, zero or positive.
int compare(const Version& a, const Version& b);

// Whether an installed version meets clauses such as ">=2.4,<2.5". Nothing if either cannot be read.
std::optional<bool> satisfies(std::string_view version, std::string_view specifier);
// Whether there could be a version that meets all its clauses.
bool can_be_met(std::string_view specifier);

}  // namespace torchguard::installs
