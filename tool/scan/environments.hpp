// `torchguard scan`: finds the environments that are meant, and reports on them.
#pragma once

#include "tool/world/guard_environment.hpp"
#include "tool/world/world.hpp"

namespace torchguard::tool {

struct ScanOptions {
  PolicyChoice policy;
  std::string python;
  std::string root;
  std::string format;
  bool strict = false;
  bool notes = false;
  Strings packages;
};

// Whether they pass.
bool scan_environments(const ScanOptions& options);

// What a start of this interpreter would have, without the guard. An enabled one sets more for itself.
World world_of_a_start(const std::string& python, const policy::Policy& policy,
                       const base::Environment& variables = environment(), const std::string& first = "");

}  // namespace torchguard::tool
