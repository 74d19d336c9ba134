#include <cerrno>

#include "base/files.hpp"
#include "tool/common/terminal.hpp"
#include "tool/diagnose/fault.hpp"
#include "tool/policy_commands/commands.hpp"
#include "tool/policy_commands/idle_rules.hpp"
#include "tool/world/python.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {
namespace {

struct Validity {
  bool valid = false;
  std::string file;
  size_t rules = 0;
  std::vector<trace::Finding> findings;
  TORCHGUARD_FIELDS(valid, file, rules, findings)
};

std::string error_with_excerpt(const policy::InvalidPolicy& error) {
  std::string text = line("{}", error.what());
  if (error.line.empty()) return text;
  const std::string excerpt = base::replace_all(error.line, "\t", " ");
  std::string indent;
  for (size_t at = 0, column = 1; at < excerpt.size() && column < error.column; ++column) {
    const size_t length = std::max<size_t>(base::utf8_length(std::string_view(excerpt).substr(at)), 1);
    const bool is_cjk = length == 3 && static_cast<unsigned char>(excerpt[at]) >= 0xe3;
    indent += is_cjk ? "  " : " ";  // those characters are two cells wide
    at += length;
  }
  return text + line("  {}", excerpt) + "  " + indent + "^\n";
}

std::string presets_and_profiles(const policy::Policy& policy) {
  std::string text = policy.presets.empty() ? "no presets" : "presets " + base::join(policy.presets, ", ");
  if (!policy.profiles.empty()) text += "; profiles " + base::join(policy.profiles, ", ");
  return text;
}

}  // namespace

bool check_policy(const PolicyOptions& options) {
  const policy::Discovered found = find_policy(options.policy);
  if (found.file.empty())
    throw BadInput(
        "there is no torchguard.toml here or above; name a file, or write one with `torchguard policy init`");
  if (!base::read_file(found.file, 1))
    throw BadInput("cannot read " + found.file + ": " + base::error_text(errno));
  const auto is_own = [](const policy::Rule& rule) { return rule.preset.empty(); };
  Validity validity{.valid = !found.error && found.distrust.empty(),
                    .file = found.file,
                    .rules = static_cast<size_t>(std::ranges::count_if(found.policy.rules, is_own))};
  const policy::InvalidPolicy error =
      found.error.value_or(policy::InvalidPolicy(found.file + " would not be used, because " +
                                                 found.distrust + "; " + policy::how_to_trust(found.file)));
  if (!validity.valid)
    validity.findings.push_back(
        finding_of({Code::policy_invalid, kFatal, error.what(), found.file, {{"line", error.line}}}));
  if (validity.valid && !options.python.empty()) {
    for (const Fault& fault : idle_rules(found.policy, named_python(options.python)))
      validity.findings.push_back(finding_of(fault));
  }

  if (options.format == "json") {
    print(trace::to_json(validity));
  } else if (validity.valid) {
    for (const trace::Finding& finding : validity.findings)
      print_entries(trace::finding_text(finding) + "\n");
    print_entries(line("{} is valid: {}, {}", found.file, base::count_of(validity.rules, "rule"),
                       presets_and_profiles(found.policy)));
  } else {
    print(error_with_excerpt(error));
  }
  return validity.valid;
}

}  // namespace torchguard::tool
