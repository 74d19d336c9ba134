#include "tool/report/report.hpp"

#include "tool/common/terminal.hpp"
#include "tool/report/formats.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {

std::vector<Reported> reported(const Faults& faults) {
  std::vector<Reported> findings;
  for (const Fault& fault : faults) {
    findings.push_back({finding_of(fault), {}, fault.package.label(), fault.affects});
    findings.back().text = trace::finding_text(findings.back());
  }
  return findings;
}

Lines prose(const Strings& texts) {
  Lines lines;
  for (const std::string& text : texts) lines.push_back(trace::indented_line(text));
  return lines;
}

std::string tally(const std::vector<Reported>& findings) {
  Strings parts;
  for (const Severity severity : {Severity::error, Severity::warning, Severity::note}) {
    if (const auto count = std::ranges::count(findings, severity, &Reported::severity))
      parts.push_back(base::count_of(count, base::name_of(severity)));
  }
  return parts.empty() ? "no findings" : base::join(parts, ", ");
}

std::vector<trace::Detail> whereabouts(const Report& report, const Reported& finding) {
  if (!finding.where.empty()) return {{"in", finding.where}};
  if (report.cases.size() > 1 && !finding.processes.empty() && !finding.is_note())
    return {{"in", base::list_some(finding.processes)}};
  if (finding.affects.size() < 2) return {};
  Strings names;
  // Many packages have a module of the same name.
  for (const std::string& path : finding.affects)
    names.push_back(base::base_name(base::directory_name(path)) + "/" + base::base_name(path));
  return {{"affects", base::list_some(names)}};
}

Lines result_lines(const Report& report) {
  Lines lines = report.closing;
  trace::append(lines, prose(report.next_steps));
  return lines;
}

void print_report(const Report& report, const std::string& format) {
  clear_progress();
  if (format == "json") {
    print(report.json);
  } else if (format == "junit") {
    print(as_junit(report));
  } else if (format == "html") {
    print(as_html(report));
  } else if (format == "markdown") {
    print(as_markdown(report));
  } else {
    print(as_lines(report));
  }
}

}  // namespace torchguard::tool
