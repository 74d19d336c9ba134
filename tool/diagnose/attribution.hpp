// Names the package and version of each file in a finding.
#pragma once

#include "tool/process/process.hpp"

namespace torchguard::diagnose {

// A line that shows a file, which is then one of the finding's.
void add_file(trace::Finding& finding, const std::string& label, const std::string& path);

void add_packages(Evidence& evidence, trace::Finding& finding);

}  // namespace torchguard::diagnose
