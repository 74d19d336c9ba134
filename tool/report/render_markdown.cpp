#include "tool/report/render.hpp"
#include "tool/launch/terminal.hpp"

namespace torchguard::cli {

std::string markdown_block(const std::string& text) {
  std::string fence = "```";
  while (base::contains(text, fence)) fence += '`';
  return fence + "text\n" + text + fence + "\n\n";
}

std::string render_markdown(const Explanation& explanation) {
  std::string summary;
  for (const trace::Detail& row : summary_rows(explanation))
    summary += line("{:9}{}", row.label + ":", row.text);
  for (const auto& [name, value] : explanation.main().environment) summary += line("{}={}", name, value);
  std::string out = "## torchguard " TORCHGUARD_VERSION " report\n\n" + markdown_block(summary);

  if (!explanation.findings.empty()) out += "### Findings\n\n";
  for (const SharedFinding& finding : explanation.findings) {
    std::string text = finding.text + "\n";
    if (explanation.processes.size() > 1) text += line("  in: {}", base::list_some(finding.processes));
    out += markdown_block(text);
    std::string stack;
    for (const std::string& frame : finding.stack) stack += line("{}", frame);
    if (!stack.empty())
      out += "<details><summary>Call stack</summary>\n\n" + markdown_block(stack) + "</details>\n\n";
  }
  std::string notes;
  for (const std::string& note : explanation.notes) notes += line("{}", note);
  return notes.empty() ? out : out + "### Not checked\n\n" + markdown_block(notes);
}

}  // namespace torchguard::cli
