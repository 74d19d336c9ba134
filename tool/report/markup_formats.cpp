// HTML and JUnit's XML.
#include <fmt/format.h>

#include <utility>

#include "tool/common/embedded.hpp"
#include "tool/report/formats.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {
namespace {

std::string html_rows(const std::vector<trace::Detail>& rows) {
  std::string out;
  for (const trace::Detail& row : rows)
    out += "<dt>" + markup_text(row.label) + "</dt><dd>" + markup_text(row.text) + "</dd>";
  return out;
}

std::string fix_html(const trace::FixRecord& fix) {
  Strings parts;
  for (const Line& line : trace::fix_lines(fix, "")) {
    const std::string text = markup_text(line.text);
    parts.push_back(line.style == Style::verbatim ? "<code>" + text + "</code>" : text);
  }
  return "<dt>fix</dt><dd>" + base::join(parts, "<br>") + "</dd>";
}

std::string finding_html(const Report& report, const Reported& finding) {
  std::string out =
      fmt::format("<section class=\"finding {0}\"><h3><b>{0}[{1}]</b> {2}</h3><dl>",
                  base::name_of(finding.severity), base::name_of(finding.code), markup_text(finding.summary));
  if (!finding.is_note()) {
    out += html_rows(finding.details);
    for (const trace::FixRecord& fix : finding.fixes) out += fix_html(fix);
  }
  out += html_rows(whereabouts(report, finding)) + "</dl>";
  if (!finding.stack.empty())
    out += "<details><summary>Call stack</summary><pre>" + markup_text(base::join(finding.stack, "\n")) +
           "</pre></details>";
  return out + "</section>\n";
}

// CI servers know a case by its name, so a rank and its workers are one case.
std::vector<Report::Case> distinct_cases(const Report& report) {
  std::vector<Report::Case> cases;
  std::map<std::string_view, size_t> places;
  for (const Report::Case& one : report.cases) {
    const auto [place, fresh] = places.try_emplace(one.name, cases.size());
    if (fresh) cases.push_back({one.name});
    std::string& problem = cases[place->second].problem;
    if (!one.problem.empty() && !problem.empty()) problem += "\n";
    problem += one.problem;
  }
  return cases;
}

std::string failure_xml(const std::string& type, const std::string& message, const std::string& text) {
  return fmt::format(R"(<failure type="{}" message="{}">{}</failure>)", type, markup_text(message),
                     markup_text(text));
}

// What goes inside a <testcase>.
std::string case_xml(const Report& report, const std::string& problem,
                     const std::vector<const Reported*>& findings) {
  std::string text = problem.empty() ? "" : problem + "\n";
  for (const Reported* finding : findings) text += finding->text + "\n";
  if (!findings.empty() && fails_the_gate(*findings[0], report.is_strict))
    return failure_xml(base::name_of(findings[0]->code), findings[0]->summary, text);
  if (!problem.empty())
    return failure_xml(report.kind == Report::Kind::trial ? "failed" : "no-log", problem, text);
  if (text.empty()) return "";
  return "<system-out>" + markup_text(text) + "</system-out>";
}

}  // namespace

std::string markup_text(std::string_view text) {
  Strings lines = base::split(text, "\n");
  for (std::string& each : lines) each = base::printable(each);
  std::string result = base::join(lines, "\n");
  for (const auto& [from, to] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}}) {
    result = base::replace_all(std::move(result), from, to);
  }
  return result;
}

std::string as_html(const Report& report) {
  std::string body = "<p id=\"verdict\">" + markup_text(report.verdict) + "</p>\n";
  if (!report.job_rows.empty())
    body += "<h2>Job</h2>\n<dl>" + html_rows(report.job_rows) + "</dl>\n" + report.job_html;
  if (report.findings.empty()) body += "<h2>Findings</h2>\n<p>None.</p>\n";
  std::string heading;
  for (const Reported& finding : report.findings) {
    const std::string own = finding.package.empty() ? "Findings" : finding.package;
    if (std::exchange(heading, own) != own) body += "<h2>" + markup_text(own) + "</h2>\n";
    body += finding_html(report, finding);
  }
  body += "<h2>Run</h2>\n<dl>" + html_rows(report.rows);
  for (const std::string& note : report.not_checked) body += html_rows({{"note", note}});
  body += "</dl>\n";
  if (const std::string result = trace::render(result_lines(report)); !result.empty())
    body += "<pre>" + markup_text(base::trim(result)) + "</pre>\n";
  return base::replace_all(std::string(embedded_file("report")), "<!--body-->", body + report.more_html);
}

std::string as_junit(const Report& report) {
  const std::vector<Report::Case> cases = distinct_cases(report);
  std::map<std::string, std::vector<const Reported*>> by_case;
  for (const Reported& finding : report.findings) {
    const Strings names =
        cases.size() == 1 ? Strings{cases[0].name} : finding.processes + Strings{finding.package};
    for (const std::string& name : names) by_case[name].push_back(&finding);
  }
  std::string body;
  size_t failures = 0;
  for (const auto& [name, problem] : cases) {
    const std::string content = case_xml(report, problem, by_case[name]);
    if (content.starts_with("<failure")) ++failures;
    body += fmt::format("    <testcase classname=\"torchguard\" name=\"{}\">{}</testcase>\n",
                        markup_text(name), content);
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"torchguard\" "
      "tests=\"{}\" failures=\"{}\" errors=\"0\">\n{}  </testsuite>\n</testsuites>\n",
      cases.size(), failures, body);
}

}  // namespace torchguard::tool
