#include "base/paths.hpp"
#include "tool/report/render.hpp"
#include "tool/launch/embedded.hpp"
#include "tool/job/load_tree.hpp"
#include "tool/launch/terminal.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::cli {
namespace {

std::string findings_html(const Explanation& explanation) {
  std::string out = "<h2>Findings</h2>\n";
  if (explanation.findings.empty()) out += "<p>None.</p>\n";
  for (const SharedFinding& finding : explanation.findings) {
    const std::string who = html_row("in", markup_text(base::list_some(finding.processes, 8)));
    out += finding_html(finding, explanation.processes.size() > 1 ? who : "");
  }
  return out;
}

std::string summary_html(const Explanation& explanation) {
  std::string out = "<h2>Run</h2>\n<dl>";
  const std::vector<trace::Detail> rows = summary_rows(explanation);
  for (size_t i = 1; i < rows.size(); ++i)
    out += html_row(rows[i].label, markup_text(rows[i].text));  // the verdict is above
  for (const std::string& note : explanation.notes) out += html_row("note", markup_text(note));
  return out + "</dl>\n";
}

std::string tree_html(const trace::Log& log) {
  std::string out =
      "<h2>Load tree</h2>\n<input id=\"search\" type=\"search\" placeholder=\"Search libraries and paths\" "
      "aria-label=\"Search the load tree\">"
      "<span id=\"hits\" class=\"dim\" aria-live=\"polite\"></span>\n<div id=\"tree\">\n";
  for (const TreeRow& row : load_tree(log)) {
    out += fmt::format(
        "<div data-depth=\"{0}\" class=\"{1}\" style=\"padding-left:{0}em\"><b>{2}</b> {3} <span "
        "class=\"dim\">({4})</span></div>\n",
        row.depth,
        row.failed      ? "failed"
        : row.by_policy ? "policy"
                        : "",
        markup_text(row.name), markup_text(row.path), markup_text(row.reason));
  }
  return out + "</div>\n";
}

std::string static_tls_html(const trace::Log& log) {
  std::optional<trace::StaticTls> area = log.exit ? log.exit->static_tls : std::nullopt;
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
  return out + fmt::format(
                   "<span class=\"free\" style=\"flex-grow:{0}\" title=\"{0} bytes free\">{1}{0} bytes "
                   "free</span></div>\n",
                   area->free, area->exact ? "" : "about ");
}

std::string times_html(const trace::Log& log) {
  constexpr size_t kBars = 10;
  std::vector<const trace::Load*> loads;
  for (const trace::Load& load : log.loads) {
    if (load.result && !load.open.deferred) loads.push_back(&load);
  }
  std::stable_sort(loads.begin(), loads.end(),
                   [](const auto* a, const auto* b) { return a->duration() > b->duration(); });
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

std::string html_row(const std::string& label, const std::string& markup) {
  return "<dt>" + markup_text(label) + "</dt><dd>" + markup + "</dd>";
}

std::string finding_html(const trace::Finding& finding, const std::string& more_rows) {
  std::string out =
      fmt::format("<section class=\"finding {0}\"><h3><b>{0}[{1}]</b> {2}</h3><dl>",
                  base::name_of(finding.severity), base::name_of(finding.code), markup_text(finding.summary));
  if (!finding.is_note()) {
    for (const trace::Detail& detail : finding.details)
      out += html_row(detail.label, markup_text(detail.text));
    for (const trace::Fix& fix : finding.fixes)
      out += html_row("fix", "<code>" + markup_text(trace::fix_text(fix)) + "</code>");
  }
  out += more_rows + "</dl>";
  if (!finding.stack.empty())
    out += "<details><summary>Call stack</summary><pre>" + markup_text(base::join(finding.stack, "\n")) +
           "</pre></details>";
  return out + "</section>\n";
}

std::string html_page(const std::string& verdict, const std::string& body) {
  return base::replace_all(std::string(embedded_file("report")), "<!--body-->",
                           "<p id=\"verdict\">" + markup_text(verdict) + "</p>\n" + body);
}

std::string render_html(const Explanation& explanation, const trace::Log& main) {
  return html_page(explanation.verdict(), findings_html(explanation) + summary_html(explanation) +
                                              tree_html(main) + static_tls_html(main) + times_html(main));
}

}  // namespace torchguard::cli
