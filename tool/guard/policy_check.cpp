#include "base/files.hpp"
#include "tool/cli/commands.hpp"
#include "tool/world/guard_environment.hpp"
#include "tool/launch/terminal.hpp"

namespace torchguard::cli {
namespace {

struct PolicyCheckOptions {
  PolicyChoice policy;
  std::string format;
};

struct Validity {
  bool valid = false;
  std::string file;
  size_t rules = 0;
  std::vector<trace::Finding> findings;
  TORCHGUARD_FIELDS(valid, file, rules, findings)
};

int policy_check(const PolicyCheckOptions& options) {
  const policy::Discovered found = find_policy(options.policy);
  if (found.file.empty())
    throw BadInput(
        "there is no torchguard.toml here or above; name a file, or write one with `torchguard policy init`");
  if (!base::read_file(found.file, 1))
    throw BadInput("cannot read " + found.file + ": " + base::error_text(errno));
  const std::vector<policy::Rule>& rules = found.policy.rules;
  Validity validity{
      !found.error && found.distrust.empty(), found.file,
      static_cast<size_t>(std::count_if(rules.begin(), rules.end(),
                                        [](const policy::Rule& rule) { return rule.preset.empty(); }))};
  const policy::InvalidPolicy error =
      found.error.value_or(policy::InvalidPolicy(found.file + " would not be used, because " +
                                                 found.distrust + "; " + policy::how_to_trust(found.file)));
  if (!validity.valid)
    validity.findings.push_back({trace::Code::policy_invalid,
                                 trace::Severity::error,
                                 error.what(),
                                 found.file,
                                 {{"line", error.line}}});

  if (options.format == "json") {
    print(trace::to_json(validity));
  } else if (validity.valid) {
    const base::Strings& profiles = found.policy.profiles;
    print(line(
        "{} is valid: {}, {}{}", found.file, base::count_of(validity.rules, "rule"),
        found.policy.presets.empty() ? "no presets" : "presets " + base::join(found.policy.presets, ", "),
        profiles.empty() ? "" : "; profiles " + base::join(profiles, ", ")));
  } else {
    print(error_with_excerpt(error));
  }
  return validity.valid ? kFine : kFound;
}

}  // namespace

Command policy_check_command() {
  return make_command("policy check", "Validate a policy file", policy_check, [](PolicyCheckOptions& o) {
    return OptionList{format_option(o.format), policy_option(o.policy, "FILE,--policy"),
                      profile_option(o.policy)};
  });
}

}  // namespace torchguard::cli
