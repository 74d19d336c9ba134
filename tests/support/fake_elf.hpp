// Libraries that are written without a compiler. They have no code, so only our own readers can use them.
#pragma once

#include "base/text.hpp"

namespace torchguard::test {

struct FakeElf {
  base::Strings needed;
  base::Strings defines;
  base::Strings data;   // symbols that must be found when it is loaded
  base::Strings calls;  // symbols that may be bound lazily
  uint64_t static_tls = 0;
  uint64_t optional_tls = 0;

  std::string bytes(const std::string& soname) const;
};

}  // namespace torchguard::test
