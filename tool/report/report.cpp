#include "tool/report/report.hpp"

#include <unistd.h>

#include "tool/common/terminal.hpp"
#include "tool/report/formats.hpp"
#include "trace/console.hpp"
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

void print_report(const Report& report, const std::string& format) {
  if (format == "json") return print(report.json);
  if (format == "junit") return print(as_junit(report));
  if (format == "html") return print(as_html(report));
  if (format == "markdown") return print(as_markdown(report));
  print(as_text(report, trace::wants_colour(STDOUT_FILENO, environment())));
}

}  // namespace torchguard::tool
