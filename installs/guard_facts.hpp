// The [guard] table of libraries.toml: the little that the shim needs to know.
#pragma once

#include "base/text.hpp"

namespace torchguard::installs {

struct GuardFacts {
  base::Strings never_moved;
  base::Strings torch;
  base::Strings torch_homes;
  base::Strings lib_homes;
  base::Strings torch_cores;
  base::Strings retried;
  base::Strings retried_for;
  base::Strings variables;
};

const GuardFacts& guard_facts();

}  // namespace torchguard::installs
