// A finding as the lines that a person reads.
#pragma once

#include "trace/records.hpp"

namespace torchguard::trace {

inline constexpr size_t kMostFindingLines = 12;

// The first of these that matches, or null.
const Ignore* ignore_for(const std::vector<Ignore>& ignores, Code code, const std::string& culprit);

// "error[code]: summary".
std::string headline(const Finding& finding);

// The headline, then indented lines; a note is its first line alone. Safe for a terminal.
std::string finding_text(const Finding& finding);

// Made by the shim at exit and by `check`, which must word it alike.
Finding unmet_requirement(const std::string& library, const std::string& rule, const std::string& reason);

// The fix, with what `doctor` learnt about it.
std::string fix_text(const FixRecord& fix);

}  // namespace torchguard::trace
