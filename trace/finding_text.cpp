#include "trace/finding_text.hpp"

#include <utility>
#include "base/paths.hpp"

namespace torchguard::trace {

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

std::string fix_text(const FixRecord& fix) {
  if (!fix.verified) return fix.text;
  if (!fix.next_error.empty()) return fix.text + "  # tried: it then fails with " + fix.next_error;
  return fix.text + (*fix.verified ? "  # tried: this fixed it" : "  # tried: this did not fix it");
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
  return base::name_of(finding.severity) + "[" + base::name_of(finding.code) + "]: " + finding.summary;
}

std::string finding_text(const Finding& finding) {
  constexpr size_t kMostFixes = 3;
  Strings lines = {headline(finding)};
  if (!finding.is_note()) {
    Strings fixes;
    for (size_t i = 0; i < std::min(finding.fixes.size(), kMostFixes); ++i) {
      fixes.push_back((i == 0 ? "  fix: " : "  or:  ") + fix_text(finding.fixes[i]));
      for (const std::string& text : base::split(i == 0 ? base::trim(finding.fixes[i].policy) : "", "\n"))
        fixes.push_back("         " + text);
    }
    size_t width = 0;
    for (const Detail& detail : finding.details) width = std::max(width, detail.label.size());
    std::string previous;
    for (const Detail& detail : finding.details) {
      std::string label = detail.label.empty() || detail.label == previous ? "" : detail.label + ":";
      if (!detail.label.empty()) label.resize(width + 2, ' ');
      if (lines.size() + fixes.size() < kMostFindingLines) lines.push_back("  " + label + detail.text);
      previous = detail.label;
    }
    lines.insert(lines.end(), fixes.begin(), fixes.end());
  }
  for (std::string& line : lines) line = base::printable(line);
  return base::join(lines, "\n");
}

}  // namespace torchguard::trace
