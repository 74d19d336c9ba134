// What `explain` can tell with no log and no files: the likely causes of an error's text, and the manual's
// section on a finding.
#pragma once

#include "tool/common/basics.hpp"

namespace torchguard::tool {

// `text` is "-" for standard input. Returns false if it has no known error.
bool explain_error(const std::string& text, const std::string& format, bool redact);

// The codes of findings, each of which has a section.
Strings finding_codes();

void print_manual_section(const std::string& code);

}  // namespace torchguard::tool
