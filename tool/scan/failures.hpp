// From the loads that fail on paper to faults, through the diagnoses of a live failure.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/scan/uses.hpp"

namespace torchguard::tool {

// Returns whether `import torch` fails.
bool add_failures(const World& world, Survey& survey, Uses& uses, Faults& faults);

}  // namespace torchguard::tool
