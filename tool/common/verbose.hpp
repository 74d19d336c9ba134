// The tool's --verbose: why each kind of fault and each fix was taken or rejected.
#pragma once

#include "tool/common/basics.hpp"

namespace torchguard::tool {

void show_reasoning();
bool is_reasoning_shown();

void reason(const std::string& line);

// For a kind of fault to return.
std::nullopt_t ruled_out(Code kind, const std::string& why);

}  // namespace torchguard::tool
