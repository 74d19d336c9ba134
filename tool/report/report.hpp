// What `explain`, `check`, `scan`, `doctor` and `repair` show. Each makes a Report, and one renderer has
// every format. As text, a report opens with its verdict and ends with the next step.
#pragma once

#include "tool/common/terminal.hpp"
#include "tool/diagnose/fault.hpp"

namespace torchguard::tool {

// A finding, with where it was found.
struct Reported : trace::Finding {
  Strings processes;
  std::string package;  // the one that has the culprit, or else the first that it stops
  Strings affects;      // the files that cannot load for it
  std::string text;     // as it is printed
  std::vector<int> ranks;
  std::string where;  // in a job: those ranks, as ranges, and their hosts
  TORCHGUARD_FIELDS(code, severity, summary, culprit, details, fixes, stack, event, packages, tentative,
                    processes, package, affects, text, ranks, where)
};

std::vector<Reported> reported(const Faults& faults);

inline bool fails_the_gate(const auto& finding, bool strict) {
  return strict ? !finding.is_note() : finding.is_error();
}

// Each text as a line of its own.
Lines prose(const Strings& texts);

// "no findings", or "1 error, 2 notes".
std::string tally(const std::vector<Reported>& findings);

using ReportRows = std::vector<trace::Detail>;

struct Report {
  // For JUnit: a process, a package, or a log that cannot be read. The only one has every finding.
  struct Case {
    std::string name;
    std::string problem{};  // that fails it, though no finding does
  };
  enum class Notes { all, redirects, none };
  enum class Kind {
    summary,  // of a run; its verdict is the first row
    gate,     // it passes or fails; its findings are listed by package
    trial,    // of what `doctor` or `repair` ran
  };

  std::string title = "report";
  Kind kind = Kind::summary;
  std::string verdict;
  ReportRows job_rows;  // how the ranks ended; they follow the verdict
  ReportRows rows;      // one with no label is a line as it stands
  Strings not_checked;
  std::vector<Reported> findings;
  Lines closing;       // follows the findings
  Strings next_steps;  // if there is none, the text points to the manual on its first finding
  std::vector<Case> cases;
  bool is_strict = false;
  Notes notes = Notes::all;  // that the text lists

  std::string json;
  std::string more_markdown;  // follows the verdict
  std::string job_html;
  std::string more_html;
};

inline const Strings kReportFormats = {"text", "json", "junit", "markdown", "html"};

void print_report(const Report& report, const std::string& format);

// Text for HTML or XML, in content or in a quoted attribute. Line breaks are kept.
std::string markup_text(std::string_view text);

}  // namespace torchguard::tool
