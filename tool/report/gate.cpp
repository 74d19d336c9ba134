#include "tool/report/gate.hpp"

#include "tool/launch/terminal.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::cli {

std::string junit(const std::vector<Judged>& cases) {
  std::string body;
  size_t failures = 0;
  for (const Judged& judged : cases) {
    std::string text = judged.problem;
    for (const trace::Finding& finding : judged.findings) text += trace::finding_text(finding) + "\n";
    body += fmt::format(R"(    <testcase classname="torchguard" name="{}">)", markup_text(judged.name));
    if (judged.fails) {
      ++failures;
      body += fmt::format(R"(<failure type="{}" message="{}">{}</failure>)",
                          judged.problem.empty() ? base::name_of(judged.findings[0].code) : "no-log",
                          markup_text(judged.problem.empty() ? judged.findings[0].summary : judged.problem),
                          markup_text(text));
    } else if (!text.empty()) {
      body += "<system-out>" + markup_text(text) + "</system-out>";
    }
    body += "</testcase>\n";
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"torchguard\" "
      "tests=\"{}\" failures=\"{}\" errors=\"0\">\n{}"
      "  </testsuite>\n</testsuites>\n",
      cases.size(), failures, body);
}

}  // namespace torchguard::cli
