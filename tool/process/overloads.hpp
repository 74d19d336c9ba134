// Symbols that are on offer under the same C++ name as a missing one.
#pragma once

#include "tool/process/failed_load.hpp"

namespace torchguard::tool {

struct Overload {
  std::string provider;
  std::string symbol;
  std::string demangled;
};

// Those in the load's scope, the most similar first.
std::vector<Overload> overloads_of_missing_symbol(const FailedLoad& failure);

}  // namespace torchguard::tool
