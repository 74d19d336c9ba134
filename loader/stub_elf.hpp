// The smallest shared object that glibc accepts: dependencies and search paths, no code, no symbols.
// It has no executable segment, so it also loads from a noexec mount.
#pragma once

#include <optional>

#include "base/text.hpp"

namespace torchguard::loader {

struct StubSpec {
  base::Strings needed;
  std::optional<std::string> rpath{};
  std::optional<std::string> runpath{};
  bool no_default_directories = false;
  std::string soname{};
};

std::string stub_elf(const StubSpec& spec, unsigned machine);

}  // namespace torchguard::loader
