// An explanation as a document.
#pragma once

#include "tool/job/summary.hpp"

namespace torchguard::cli {

std::string render_markdown(const Explanation& explanation);

// One file that needs no network. `main` supplies the load tree and the charts.
std::string render_html(const Explanation& explanation, const trace::Log& main);

// The pieces, which `scan` uses too.

// Text from a log or the disk, behind a fence that it cannot close.
std::string markdown_block(const std::string& text);

std::string html_row(const std::string& label, const std::string& markup);
std::string finding_html(const trace::Finding& finding, const std::string& more_rows);
std::string html_page(const std::string& verdict, const std::string& body);

}  // namespace torchguard::cli
