// What a run shows of one of its failed loads, for the verdict.
#pragma once

#include "tool/diagnose/verdict.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// All that can be known without a diagnosis.
Facts facts_of_load(Process& process, const trace::Load& load);

// What the libraries that are missing, and the file that lacks them, say for themselves.
Facts facts_of_absence(const std::string& file, const Strings& missing);

}  // namespace torchguard::tool
