// What a program printed, where that is the only witness.
#pragma once

#include "tool/launch/tracer.hpp"

namespace torchguard::cli {

// The Python traceback that the output ends with, and those that led to it; "" if there is none.
std::string final_traceback(const std::string& output);

// The programs that the loader said it would not start.
std::vector<FailedProcess> refused_programs(const std::string& output, const base::Environment& environment);

// Copies what a file has gained since the last call to standard error.
void relay_output(const std::string& path, size_t& relayed);

}  // namespace torchguard::cli
