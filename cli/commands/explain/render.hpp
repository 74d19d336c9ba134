// An explanation as a document.
#pragma once

#include "cli/logs/summary.hpp"

namespace torchguard::cli {

std::string render_markdown(const Explanation& explanation);

// One file that needs no network. `main` supplies the load tree and the charts.
std::string render_html(const Explanation& explanation, const trace::Log& main);

}  // namespace torchguard::cli
