// From the loads that fail on paper to findings, through the diagnoses of a live failure.
#pragma once

#include "tool/scan/causes.hpp"
#include "tool/scan/survey.hpp"

namespace torchguard::scan {

// Returns whether `import torch` fails.
bool report_failures(const Target& target, Survey& survey, PythonSource& source,
                     const std::vector<const Package*>& packages, Causes& causes);

}  // namespace torchguard::scan
