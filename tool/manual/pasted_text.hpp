// Finds the known errors in a text as people paste it: a whole traceback or a job's output, with colours,
// with a rank or a time before each line, quoted in another message, or folded by a terminal.
#pragma once

#include "tool/manual/known_errors.hpp"

namespace torchguard::tool {

struct PastedError {
  const KnownError* known = nullptr;
  std::string line;
  loader::LoadError load;   // if the line is the loader's
  std::string symbol;       // demangled
  std::string home;         // the library that usually defines that, or ""
  std::string module;       // that Python did not find
  bool is_warning = false;  // the program has printed it as one, and has gone on
};

// One for each known error, the most telling first and warnings last.
std::vector<PastedError> errors_in(const std::string& text);

}  // namespace torchguard::tool
