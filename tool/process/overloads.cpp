#include "tool/process/overloads.hpp"

#include "tool/common/demangle.hpp"

namespace torchguard::tool {

std::vector<Overload> overloads_of_missing_symbol(const FailedLoad& failure) {
  const std::string& symbol = failure.error.symbol;
  const std::string marker = overload_marker(symbol);
  const std::string wanted = demangle(symbol);
  const std::string name = function_name(wanted);
  std::vector<Overload> found;
  if (marker.empty()) return found;
  for (const std::string& path : failure.scope()) {
    if (path == failure.blamed() || !failure.process.has(path)) continue;
    for (const loader::Export& offered : failure.process.library(path).exports()) {
      if (offered.name == symbol || !base::contains(offered.name, marker)) continue;
      std::string demangled = demangle(offered.name);
      if (function_name(demangled) == name)
        found.push_back({path, std::string(offered.name), std::move(demangled)});
    }
  }
  const auto common_prefix_length = [&](const Overload& other) {
    return std::mismatch(wanted.begin(), wanted.end(), other.demangled.begin(), other.demangled.end()).first -
           wanted.begin();
  };
  std::ranges::stable_sort(found, std::greater(), common_prefix_length);
  return found;
}

}  // namespace torchguard::tool
