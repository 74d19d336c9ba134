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

std::string finding_html(const Report& report, const Reported& finding) {
  std::string out =
      fmt::format("<section class=\"finding {0}\"><h3><b>{0}[{1}]</b> {2}</h3><dl>",
                  base::name_of(finding.severity), base::name_of(finding.code), markup_text(finding.summary));
  if (!finding.is_note()) {
    out += html_rows(finding.details);
    for (const trace::FixRecord& fix : finding.fixes)
      out += "<dt>fix</dt><dd><code>" + markup_text(trace::fix_text(fix)) + "</code></dd>";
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
    if (!one.problem.empty()) problem += (problem.empty() ? "" : "\n") + one.problem;
  }
  return cases;
}

std::string failure_type(const Report& report, const Reported* finding) {
  if (finding != nullptr) return base::name_of(finding->code);
  return report.layout == Report::Layout::story ? "failed" : "no-log";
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
  if (!report.closing.empty()) body += "<pre>" + markup_text(base::join(report.closing, "\n")) + "</pre>\n";
  return base::replace_all(std::string(embedded_file("report")), "<!--body-->", body + report.more_html);
}

std::string as_junit(const Report& report) {
  const std::vector<Report::Case> cases = distinct_cases(report);
  std::map<std::string, std::vector<const Reported*>> by_case;
  for (const Reported& finding : report.findings) {
    for (const std::string& name :
         cases.size() == 1 ? Strings{cases[0].name} : finding.processes + Strings{finding.package})
      by_case[name].push_back(&finding);
  }
  std::string body;
  size_t failures = 0;
  for (const auto& [name, problem] : cases) {
    const std::vector<const Reported*>& findings = by_case[name];
    std::string text = problem.empty() ? "" : problem + "\n";
    for (const Reported* finding : findings) text += finding->text + "\n";
    const bool is_a_finding = !findings.empty() && fails_the_gate(*findings[0], report.is_strict);
    body += fmt::format(R"(    <testcase classname="torchguard" name="{}">)", markup_text(name));
    if (is_a_finding || !problem.empty()) {
      ++failures;
      body += fmt::format(R"(<failure type="{}" message="{}">{}</failure>)",
                          failure_type(report, is_a_finding ? findings[0] : nullptr),
                          markup_text(is_a_finding ? findings[0]->summary : problem), markup_text(text));
    } else if (!text.empty()) {
      body += "<system-out>" + markup_text(text) + "</system-out>";
    }
    body += "</testcase>\n";
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"torchguard\" "
      "tests=\"{}\" failures=\"{}\" errors=\"0\">\n{}  </testsuite>\n</testsuites>\n",
      cases.size(), failures, body);
}

}  // namespace torchguard::tool
