// The formats of a report.
#pragma once

#include "tool/report/report.hpp"

namespace torchguard::tool {

Lines as_lines(const Report& report);
std::string as_markdown(const Report& report);
std::string as_html(const Report& report);  // one file that needs no network
std::string as_junit(const Report& report);

// The closing lines and the next steps.
Lines result_lines(const Report& report);

// Where a finding was found, as far as it has not said that itself.
std::vector<trace::Detail> whereabouts(const Report& report, const Reported& finding);

}  // namespace torchguard::tool
