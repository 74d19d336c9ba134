// Collects the facts that decide how severe a failed load is (see verdict.hpp).
#pragma once

#include "tool/diagnose/verdict.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// The facts that the run shows, without diagnosing the load.
Facts facts_of_load(Process& process, const trace::Load& load);

// The facts that the catalogue gives about `file` and the `missing` libraries that it needs.
Facts facts_of_absence(const std::string& file, const Strings& missing);

}  // namespace torchguard::tool
