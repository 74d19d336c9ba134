// A finding as the lines that a person reads.
#pragma once

#include "trace/records.hpp"

namespace torchguard::trace {

inline constexpr size_t kMostFindingLines = 12;

// Drops the finding to a note if one of these matches it, and says whether one did.
bool apply_ignores(const std::vector<Ignore>& ignores, Finding& finding);

// A tentative finding is a warning that says of itself that it may be related to the failure. A trial can
// settle that.
void make_tentative(Finding& finding);
void make_certain(Finding& finding);

// "error[code]: summary".
std::string headline(const Finding& finding);

// The headline, then indented lines; a note is its first line alone. Safe for a terminal.
std::string finding_text(const Finding& finding);

// Made by the shim at exit and by `check`, which must word it alike.
Finding unmet_requirement(const std::string& library, const std::string& rule, const std::string& reason);

// The fix, with what `doctor` learnt about it.
std::string fix_text(const Fix& fix);

}  // namespace torchguard::trace
