// Text for a terminal, and Markdown, which is the same text behind fences.
#include "tool/report/formats.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {
namespace {

Lines aligned(const ReportRows& rows) {
  size_t width = 0;
  for (const trace::Detail& row : rows) width = std::max(width, row.label.size() + 2);
  Lines lines;
  for (const trace::Detail& row : rows) {
    if (row.label.empty()) {
      lines.push_back({"", row.text, Style::verbatim});
    } else {
      lines.push_back({fmt::format("{:{}}", row.label + ":", width), row.text});
    }
  }
  return lines;
}

ReportRows opening_rows(const Report& report) {
  ReportRows rows = report.job_rows;
  rows.insert(rows.end(), report.rows.begin(), report.rows.end());
  return rows;
}

Lines with_labelled_verdict(const Report& report, ReportRows rows) {
  rows.insert(rows.begin(), {"verdict", report.verdict});
  Lines lines = aligned(rows);
  lines[0].style = Style::verdict;
  return lines;
}

Lines opening_lines(const Report& report) {
  ReportRows rows = opening_rows(report);
  for (const std::string& note : report.not_checked) rows.push_back({"note", note});
  if (report.kind == Report::Kind::summary) return with_labelled_verdict(report, rows);
  Lines lines = {{"", report.verdict, Style::verdict}};
  if (report.notes == Report::Notes::none && std::ranges::any_of(report.findings, &Reported::is_note))
    lines[0].text += " (see --notes)";
  trace::append(lines, aligned(rows));
  return lines;
}

Lines lines_with_whereabouts(const Report& report, const Reported& finding, Strings& printed) {
  Lines lines = trace::finding_lines(finding, printed);
  for (const trace::Detail& place : whereabouts(report, finding))
    lines.push_back({"  " + place.label + ": ", place.text});
  return lines;
}

bool is_listed(const Report& report, const Reported& finding) {
  if (!finding.is_note() || report.notes == Report::Notes::all) return true;
  return report.notes == Report::Notes::redirects && finding.code == Code::redirected;
}

Lines lines_of_findings(const Report& report) {
  Lines lines;
  Strings printed;
  const Reported* previous = nullptr;
  for (const Reported& finding : report.findings) {
    if (!is_listed(report, finding)) continue;
    const bool starts_a_package = report.kind == Report::Kind::gate && !finding.package.empty() &&
                                  (previous == nullptr || previous->package != finding.package);
    if (previous == nullptr || !previous->is_note() || starts_a_package) lines.emplace_back();
    if (starts_a_package) lines.push_back({"== ", finding.package});
    trace::append(lines, lines_with_whereabouts(report, finding, printed));
    previous = &finding;
  }
  return lines;
}

Lines ending_lines(const Report& report) {
  Lines lines = result_lines(report);
  if (!report.next_steps.empty()) return lines;
  const auto first = std::ranges::find_if_not(report.findings, &Reported::is_note);
  if (first != report.findings.end())
    lines.push_back({"", "To read more about it: torchguard explain " + base::name_of(first->code)});
  return lines;
}

// Text from a log or the disk, behind a fence that it cannot close.
std::string fenced(const Lines& lines) {
  const std::string text = trace::render(lines);
  std::string fence = "```";
  while (base::contains(text, fence)) fence += '`';
  return fence + "text\n" + text + fence + "\n\n";
}

}  // namespace

Lines as_lines(const Report& report) {
  Lines lines = opening_lines(report);
  trace::append(lines, lines_of_findings(report));
  const Lines ending = ending_lines(report);
  if (!ending.empty()) lines.emplace_back();
  trace::append(lines, ending);
  return lines;
}

std::string as_markdown(const Report& report) {
  std::string out = "## torchguard " TORCHGUARD_VERSION " " + report.title + "\n\n" +
                    fenced(with_labelled_verdict(report, opening_rows(report))) + report.more_markdown;
  if (!report.findings.empty()) out += "### Findings\n\n";
  Strings printed;
  for (const Reported& finding : report.findings) {
    Lines lines = lines_with_whereabouts(report, finding, printed);
    if (!finding.package.empty()) lines.insert(lines.begin(), {"== ", finding.package});
    out += fenced(lines);
    if (!finding.stack.empty())
      out += "<details><summary>Call stack</summary>\n\n" + fenced(prose(finding.stack)) + "</details>\n\n";
  }
  if (const Lines result = result_lines(report); !result.empty()) out += "### Result\n\n" + fenced(result);
  if (!report.not_checked.empty()) out += "### Not checked\n\n" + fenced(prose(report.not_checked));
  return out;
}

}  // namespace torchguard::tool
