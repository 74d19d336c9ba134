#include "tool/scan/report.hpp"

#include "base/paths.hpp"
#include "tool/report/render.hpp"
#include "tool/report/gate.hpp"
#include "tool/launch/terminal.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::cli {
namespace {

std::vector<trace::Detail> scan_rows(const ScanReport& report) {
  std::vector<trace::Detail> rows;
  if (!report.root.empty())
    rows.push_back({"root", report.root + "; the paths and fixes below are for inside it"});
  for (const ScannedEnvironment& scanned : report.environments) {
    base::Strings facts = {scanned.version, scanned.arch,
                           scanned.glibc.empty() ? "" : "glibc " + scanned.glibc,
                           scanned.torch.empty() ? "" : "torch " + scanned.torch};
    std::erase(facts, "");
    rows.push_back({"python", scanned.python + " (" + base::join(facts, ", ") + ")"});
    if (!scanned.policy.empty()) rows.push_back({"policy", scanned.policy});
  }
  return rows;
}

std::string scan_verdict(const ScanReport& report) {
  return fmt::format("{}: {} of {}: {}", report.passed ? "passed" : "FAILED",
                     base::count_of(report.files.size(), "native file"),
                     base::count_of(report.packages.size(), "package"), tally(report.findings));
}

// Empty where the finding has said it.
std::string affected_files(const scan::Finding& finding) {
  if (finding.affects.size() < 2) return "";
  base::Strings names;
  // Many packages have a module of the same name.
  for (const std::string& path : finding.affects)
    names.push_back(base::base_name(base::directory_name(path)) + "/" + base::base_name(path));
  return base::list_some(names);
}

std::string affects_line(const scan::Finding& finding) {
  const std::string names = affected_files(finding);
  return names.empty() ? "" : line("  affects: {}", names);
}

}  // namespace

void ScanReport::conclude(bool strict) {
  std::map<std::string, trace::Severity> gravest;
  for (scan::Finding& finding : findings) {
    finding.text = trace::finding_text(finding);
    gravest[finding.package] = std::max(gravest[finding.package], finding.severity);
    passed = passed && !fails_the_gate(finding, strict);
  }
  std::ranges::stable_sort(findings, [&](const scan::Finding& a, const scan::Finding& b) {
    return std::tie(gravest[b.package], a.package, b.severity) <
           std::tie(gravest[a.package], b.package, a.severity);
  });
}

void print_scan(const ScanReport& report, bool with_notes) {
  for (const trace::Detail& row : scan_rows(report)) print(line("{:8}{}", row.label + ":", row.text));
  const std::string* package = nullptr;
  bool hides_notes = false;
  for (const scan::Finding& finding : report.findings) {
    if (finding.is_note() && !with_notes) {
      hides_notes = true;
      continue;
    }
    if (package == nullptr || *package != finding.package) print("\n" + line("== {}", finding.package));
    package = &finding.package;
    print_finding(finding);
    print(affects_line(finding));
  }
  print((package == nullptr ? "" : "\n") +
        line("{}{}", scan_verdict(report), hides_notes ? " (see --notes)" : ""));
}

std::string scan_as_junit(const ScanReport& report, bool strict) {
  std::map<std::string, Judged> by_package;
  for (const std::string& package : report.packages) by_package[package].name = package;
  for (const scan::Finding& finding : report.findings) {
    Judged& judged = by_package[finding.package];
    judged.name = finding.package;
    judged.findings.push_back(finding);
    judged.fails = judged.fails || fails_the_gate(finding, strict);
  }
  std::vector<Judged> cases;
  cases.reserve(by_package.size());
  for (auto& [package, judged] : by_package) cases.push_back(std::move(judged));
  return junit(cases);
}

std::string scan_as_markdown(const ScanReport& report) {
  std::string summary = line("{}", scan_verdict(report));
  for (const trace::Detail& row : scan_rows(report)) summary += line("{:8}{}", row.label + ":", row.text);
  std::string out = "## torchguard " TORCHGUARD_VERSION " scan\n\n" + markdown_block(summary);
  if (!report.findings.empty()) out += "### Findings\n\n";
  for (auto finding = report.findings.begin(); finding != report.findings.end();) {
    const std::string& package = finding->package;
    std::string text = line("== {}", package);
    for (; finding != report.findings.end() && finding->package == package; ++finding)
      text += finding->text + "\n" + affects_line(*finding);
    out += markdown_block(text);
  }
  return out;
}

std::string scan_as_html(const ScanReport& report) {
  std::string body = "<dl>";
  for (const trace::Detail& row : scan_rows(report)) body += html_row(row.label, markup_text(row.text));
  body += "</dl>\n";
  const std::string* package = nullptr;
  for (const scan::Finding& finding : report.findings) {
    if (package == nullptr || *package != finding.package)
      body += "<h2>" + markup_text(finding.package) + "</h2>\n";
    package = &finding.package;
    const std::string names = affected_files(finding);
    body += finding_html(finding, names.empty() ? "" : html_row("affects", markup_text(names)));
  }
  body += "<h2>Scanned</h2>\n<p class=\"dim\">" + markup_text(base::join(report.packages, ", ")) + "</p>\n";
  return html_page(scan_verdict(report), body);
}

}  // namespace torchguard::cli
