#include "trace/finding_text.hpp"

#include <utility>
#include "base/paths.hpp"

namespace torchguard::trace {
namespace {

constexpr size_t kMostFixes = 3;

Lines detail_lines(const std::vector<Detail>& details) {
  size_t width = 0;
  for (const Detail& detail : details) width = std::max(width, detail.label.size());
  Lines lines;
  std::string previous;
  for (const Detail& detail : details) {
    std::string label;
    if (!detail.label.empty()) {
      if (detail.label != previous) label = detail.label + ":";
      label.resize(width + 2, ' ');
    }
    lines.push_back({"  " + label, detail.text});
    previous = detail.label;
  }
  return lines;
}

// Nobody should paste the command of a fix that changed nothing when it was tried.
bool is_useless(const FixRecord& fix) { return fix.verified == false && fix.next_error.empty(); }

// The first fix is given whole. Another has its command only if there is room, since its words say the same.
Lines lines_of_fixes(const std::vector<FixRecord>& fixes, size_t room, Strings& printed) {
  const size_t count = std::min(fixes.size(), kMostFixes);
  Lines lines;
  for (size_t i = 0; i < count; ++i) {
    FixRecord fix = fixes[i];
    if (i > 0) fix.policy.clear();
    const bool has_room = i == 0 || lines.size() + 1 + (count - i) <= room;
    if (!fix.words.empty() && base::includes(printed, fix.shell)) {
      fix.words += ", with the command above";
      fix.shell.clear();
    } else if (!fix.words.empty() && (!has_room || is_useless(fix))) {
      fix.shell.clear();
    }
    if (!fix.shell.empty()) printed.push_back(fix.shell);
    append(lines, fix_lines(fix, i == 0 ? "  fix: " : "  or:  "));
  }
  return lines;
}

std::string trial_text(const FixRecord& fix) {
  if (!fix.verified) return "";
  if (!fix.next_error.empty()) return "tried: it then fails with " + fix.next_error;
  return *fix.verified ? "tried: it works" : "tried: it does not help";
}

std::string fix_words(const FixRecord& fix) {
  const std::string& words = fix.words.empty() ? fix.text : fix.words;
  if (!fix.verified) return words;
  const bool is_a_command = fix.words.empty() && !fix.shell.empty();
  return is_a_command ? words + "  # " + trial_text(fix) : words + " (" + trial_text(fix) + ")";
}

}  // namespace

Finding unmet_requirement(const std::string& library, const std::string& rule, const std::string& reason) {
  Finding finding;
  finding.code = Code::policy_violation;
  finding.severity = Severity::error;
  finding.culprit = library;
  finding.summary = library + " is required, but this run loaded torch without it";
  finding.details.push_back({"rule", rule});
  if (!reason.empty()) finding.details.push_back({"reason", reason});
  return finding;
}

Lines fix_lines(const FixRecord& fix, const std::string& label) {
  // A log keeps only the command of an install.
  if (fix.words.empty() && !fix.shell.empty()) return {{label, fix_words(fix), Style::verbatim}};
  Lines lines = {{label, fix_words(fix), Style::fix}};
  const std::string indent(label.size(), ' ');
  if (!fix.shell.empty()) lines.push_back({indent, fix.shell, Style::verbatim});
  for (const std::string& text : base::split(base::trim(fix.policy), "\n"))
    lines.push_back({indent + "  ", text, Style::verbatim});
  return lines;
}

const Ignore* ignore_for(const std::vector<Ignore>& ignores, Code code, const std::string& culprit) {
  for (const Ignore& ignore : ignores) {
    if (ignore.code == code && (base::glob_match(ignore.culprit, culprit) ||
                                base::glob_match(ignore.culprit, base::base_name(culprit))))
      return &ignore;
  }
  return nullptr;
}

std::string headline(const Finding& finding) {
  const Line line = headline_line(finding);
  return line.lead + line.text;
}

Line headline_line(const Finding& finding) {
  Style style = Style::warning;
  if (finding.is_error()) style = Style::error;
  if (finding.is_note()) style = Style::note;
  return {base::name_of(finding.severity) + "[" + base::name_of(finding.code) + "]: ", finding.summary,
          style};
}

Lines finding_lines(const Finding& finding, Strings& printed) {
  Lines lines = {headline_line(finding)};
  if (finding.is_note()) return lines;
  append(lines, detail_lines(finding.details));
  const size_t room = kMostFindingLines - std::min(lines.size(), kMostFindingLines);
  const Lines fixes = lines_of_fixes(finding.fixes, room, printed);
  while (lines.size() > 1 && lines.size() + fixes.size() > kMostFindingLines) lines.pop_back();
  append(lines, fixes);
  return lines;
}

std::string finding_text(const Finding& finding) {
  Strings printed;
  std::string text = render(finding_lines(finding, printed));
  text.pop_back();
  return text;
}

}  // namespace torchguard::trace
