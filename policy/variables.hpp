// The variables in a policy's paths.
#pragma once

#include "base/text.hpp"

namespace torchguard::policy {

struct Variables {
  std::string torch;  // empty when there is none
  std::string prefix;
  std::string policy_directory;
  std::string arch;
  const base::Environment* environment = nullptr;
  bool torch_is_a_guess = false;  // none has been loaded or named yet
};

struct Expansion {
  // An absolute shell pattern. Wildcards in a variable's value stay literal.
  std::string pattern;
  bool needs_torch = false;  // and there is none
  bool uses_torch = false;
  std::string unset;  // the environment variable that it needs

  bool usable() const { return !needs_torch && unset.empty(); }
};

Expansion expand_path(std::string_view path, const Variables& variables);

// What is wrong with a path as written, or "".
std::string path_fault(std::string_view path);

// The environment variables that a path refers to.
base::Strings referenced_variables(std::string_view path);

}  // namespace torchguard::policy
