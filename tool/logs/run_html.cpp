#include <fmt/format.h>

#include "tool/logs/load_tree.hpp"
#include "tool/logs/summary.hpp"

namespace torchguard::tool {
namespace {

const char* class_of(const TreeRow& row) {
  if (row.failed) return "failed";
  return row.by_policy ? "policy" : "";
}

std::string tree_html(const trace::Log& log) {
  std::string out =
      "<h2>Load tree</h2>\n<input id=\"search\" type=\"search\" placeholder=\"Search libraries and paths\" "
      "aria-label=\"Search the load tree\">"
      "<span id=\"hits\" class=\"dim\" aria-live=\"polite\"></span>\n<div id=\"tree\">\n";
  for (const TreeRow& row : load_tree(log)) {
    std::string reason = row.reason;
    if (!row.error.empty()) reason += ": " + row.error;
    out += fmt::format(
        "<div data-depth=\"{0}\" class=\"{1}\" style=\"padding-left:{0}em\"><b>{2}</b> {3} <span "
        "class=\"dim\">({4})</span></div>\n",
        row.depth, class_of(row), markup_text(row.name), markup_text(row.path_text()), markup_text(reason));
  }
  return out + "</div>\n";
}

std::string static_tls_html(const trace::Log& log) {
  std::optional<trace::StaticTls> area;
  if (log.exit) area = log.exit->static_tls;
  for (const trace::Load& load : log.loads) {
    if (load.outcome().static_tls) area = load.outcome().static_tls;
  }
  std::string out = "<h2>Static TLS surplus</h2>\n";
  if (!area) return out + "<p>Not recorded: the process did not reach its exit.</p>\n";
  out += "<div id=\"tls\">";
  for (const trace::TlsHolder& holder : area->holders) {
    out += fmt::format(R"(<span style="flex-grow:{0}" title="{1}: {0} bytes">{1} {0}</span>)", holder.size,
                       markup_text(base::base_name(log.object(holder.object).path)));
  }
  const char* about = area->exact ? "" : "about ";
  return out + fmt::format(
                   "<span class=\"free\" style=\"flex-grow:{0}\" title=\"{0} bytes free\">{1}{0} bytes "
                   "free</span></div>\n",
                   area->free, about);
}

std::string times_html(const trace::Log& log) {
  constexpr size_t kBars = 10;
  std::vector<const trace::Load*> loads;
  for (const trace::Load& load : log.loads) {
    if (load.result && !load.open.deferred) loads.push_back(&load);
  }
  std::ranges::stable_sort(loads, std::greater(), &trace::Load::duration);
  loads.resize(std::min(loads.size(), kBars));
  std::string out = "<h2>Slowest loads</h2>\n<div id=\"times\">\n";
  for (const trace::Load* load : loads) {
    const auto time = static_cast<double>(load->duration());
    out += fmt::format(
        "<span title=\"{}\">{}</span><div><i style=\"width:{:.1f}%\"></i></div><span>{:.1f} ms</span>\n",
        markup_text(load->target()), markup_text(base::base_name(load->target())),
        100 * time / std::max(static_cast<double>(loads[0]->duration()), 1.0), time / 1000);
  }
  return out + "</div>\n";
}

}  // namespace

std::string charts_html(const trace::Log& log) {
  return tree_html(log) + static_tls_html(log) + times_html(log);
}

}  // namespace torchguard::tool
