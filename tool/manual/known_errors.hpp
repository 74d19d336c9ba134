// errors.toml as values. That file says what each member means.
#pragma once

#include "installs/catalogue.hpp"
#include "loader/error_text.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {

struct LikelyCause {
  Code code{};
  std::string why;
  std::string fix;
  bool preload = false;
  bool supply = false;
};

struct KnownError {
  std::vector<loader::ErrorKind> loader;
  Strings texts;
  Strings symptoms;
  Strings files;
  Strings symbols;
  std::vector<installs::Kind> family;
  bool late = false;
  bool signal = false;
  std::vector<LikelyCause> causes;
};

struct SymbolHome {
  std::string library;
  Strings symbols;
};

struct KnownErrors {
  std::map<std::string, std::string> spellings;
  std::vector<SymbolHome> homes;
  std::vector<KnownError> errors;
};

const KnownErrors& known_errors();

}  // namespace torchguard::tool
