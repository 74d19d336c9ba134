// What every part of the tool uses.
#pragma once

#include <stdexcept>

#include "base/text.hpp"
#include "trace/states.hpp"

namespace torchguard::tool {

using base::Strings;
using trace::Code;

inline Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Ends the command with its message, and the status for bad input.
struct BadInput : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The variables that the tool was started with.
const base::Environment& environment();

// From here on they are those of an image, but for the two that describe the terminal.
void take_environment_of_image(base::Environment variables);

}  // namespace torchguard::tool
