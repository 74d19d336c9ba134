// A finding as the lines that a person reads.
#pragma once

#include "trace/lines.hpp"
#include "trace/records.hpp"

namespace torchguard::trace {

inline constexpr size_t kMostFindingLines = 12;

// The first of these that matches, or null.
const Ignore* ignore_for(const std::vector<Ignore>& ignores, Code code, const std::string& culprit);

// "error[code]: summary".
std::string headline(const Finding& finding);
Line headline_line(const Finding& finding);

// The headline, then the details and the fixes; a note is its headline alone. A command that is among
// `printed` is not given again, and the others are added to it.
Lines finding_lines(const Finding& finding, Strings& printed);

// The same as plain text, with no newline at its end.
std::string finding_text(const Finding& finding);

// Made by the shim at exit and by `check`, which must word it alike.
Finding unmet_requirement(const std::string& library, const std::string& rule, const std::string& reason);

// After `label`, what a fix changes and what a trial of it has shown. Below that, its command and its lines
// for a policy.
Lines fix_lines(const FixRecord& fix, const std::string& label);

}  // namespace torchguard::trace
