// Turns the loads that fail in the simulation into faults, with the same diagnoses as for a real failure.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/scan/usage.hpp"

namespace torchguard::tool {

// Returns whether `import torch` fails.
bool add_failures(const World& world, Survey& survey, UsageAnalysis& usage, Faults& faults);

}  // namespace torchguard::tool
