// A short-lived child and what it printed, with no need of a directory to write to.
#pragma once

#include "tool/launch/child.hpp"

namespace torchguard::tool {

struct Captured {
  ChildExit ending;
  std::string output;  // standard output and error

  // Why it failed, in one line.
  std::string cause() const;
};

Captured capture(ChildSpec spec);

}  // namespace torchguard::tool
