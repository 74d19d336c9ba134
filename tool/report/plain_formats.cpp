// Text for a terminal, and Markdown, which is the same text behind fences.
#include "tool/common/terminal.hpp"
#include "tool/report/formats.hpp"
#include "trace/console.hpp"

namespace torchguard::tool {
namespace {

std::string rows_text(const Report& report, std::vector<trace::Detail> rows, const std::string& verdict) {
  rows.insert(rows.begin(), report.job_rows.begin(), report.job_rows.end());
  if (!verdict.empty()) rows.insert(rows.begin(), {"verdict", verdict});
  size_t width = 0;
  for (const trace::Detail& row : rows) width = std::max(width, row.label.size() + 2);
  std::string text;
  for (const trace::Detail& row : rows)
    text += row.label.empty() ? line("{}", row.text) : line("{:{}}{}", row.label + ":", width, row.text);
  return text;
}

std::string lines_text(const Strings& lines) {
  std::string text;
  for (const std::string& each : lines) text += line("{}", each);
  return text;
}

std::string finding_lines(const Report& report, const Reported& finding, bool in_colour = false) {
  std::string text = (in_colour ? trace::colour_headline(finding.text) : finding.text) + "\n";
  for (const trace::Detail& place : whereabouts(report, finding))
    text += line("  {}: {}", place.label, place.text);
  return text;
}

// Text from a log or the disk, behind a fence that it cannot close.
std::string fenced(const std::string& text) {
  std::string fence = "```";
  while (base::contains(text, fence)) fence += '`';
  return fence + "text\n" + text + fence + "\n\n";
}

}  // namespace

std::string as_text(const Report& report, bool in_colour) {
  const bool is_gate = report.layout == Report::Layout::gate;
  std::vector<trace::Detail> rows = report.rows;
  for (const std::string& note : report.not_checked) rows.push_back({"note", note});
  std::string text = rows_text(report, rows, report.layout == Report::Layout::account ? report.verdict : "");
  const Reported* last = nullptr;
  bool hides_notes = false;
  for (const Reported& finding : report.findings) {
    if (finding.is_note() && report.notes != Report::Notes::all &&
        (report.notes == Report::Notes::none || finding.code != Code::redirected)) {
      hides_notes = report.notes == Report::Notes::none;
      continue;
    }
    if (!is_gate && (last == nullptr || !last->is_note())) text += "\n";
    if (is_gate && !finding.package.empty() && (last == nullptr || last->package != finding.package))
      text += "\n" + line("== {}", finding.package);
    text += finding_lines(report, *(last = &finding), in_colour);
  }
  if (is_gate && last != nullptr && !last->package.empty()) text += "\n";
  text += lines_text(report.closing);
  return is_gate ? text + line("{}{}", report.verdict, hides_notes ? " (see --notes)" : "") : text;
}

std::string as_markdown(const Report& report) {
  std::string out = "## torchguard " TORCHGUARD_VERSION " " + report.title + "\n\n" +
                    fenced(rows_text(report, report.rows, report.verdict)) + report.more_markdown;
  if (!report.findings.empty()) out += "### Findings\n\n";
  for (const Reported& finding : report.findings) {
    out += fenced((finding.package.empty() ? "" : line("== {}", finding.package)) +
                  finding_lines(report, finding));
    if (!finding.stack.empty())
      out +=
          "<details><summary>Call stack</summary>\n\n" + fenced(lines_text(finding.stack)) + "</details>\n\n";
  }
  if (!report.closing.empty())
    out += "### Result\n\n" + fenced(base::trim(lines_text(report.closing)) + "\n");
  return report.not_checked.empty() ? out
                                    : out + "### Not checked\n\n" + fenced(lines_text(report.not_checked));
}

}  // namespace torchguard::tool
