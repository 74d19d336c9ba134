#include "tool/diagnose/fixes/outdated_rule.hpp"

#include "installs/catalogue.hpp"
#include "policy/discovery.hpp"
#include "tool/diagnose/fixes/policy_lines.hpp"

namespace torchguard::tool {
namespace {

policy::Policy policy_of_run(const trace::Log& log) {
  return policy::discover_without_presets(log.policy.file, log.process.cwd, log.policy.profile,
                                          log.process.prefix, log.process.environment)
      .policy;
}

}  // namespace

std::string lasting_directory(const trace::Log& log, const std::string& file) {
  const std::string directory = base::directory_name(base::normal_path(file));
  const std::string &torch = log.torch.directory, &prefix = log.process.prefix;
  const auto below = [&](const std::string& root) { return literal_pattern(directory.substr(root.size())); };
  if (base::is_within(directory, torch)) return "${TORCH}" + below(torch);
  if (const std::string site = base::directory_name(torch);
      !torch.empty() && base::is_within(directory, site)) {
    for (const std::string& pattern : installs::catalogue().places.wheel_sets) {
      if (base::glob_match(pattern, directory.substr(site.size()))) return "${SITE}" + pattern;
    }
    return "${SITE}" + below(site);
  }
  if (log.process.interpreter.empty() || prefix == "/usr" || prefix == "/" ||
      !base::is_within(directory, prefix))
    return "";
  return "${PREFIX}" + base::replace_all(below(prefix), "/python" + log.process.python + "/", "/python3*/");
}

void add_mended_rule(Process& process, const trace::Decision& decision, Fault& fault,
                     const policy::Policy* policy) {
  if (fault.code != Code::policy_violation || decision.found.empty() || !decision.chosen.empty() ||
      !fault.fixes.empty())
    return;
  const std::string directory = lasting_directory(process.log, process.world.located(decision.found));
  if (directory.empty()) return;
  const std::vector<policy::Rule> rules =
      policy != nullptr ? policy->rules : policy_of_run(process.log).rules;
  const auto rule = std::ranges::find(rules, decision.rule, &policy::Rule::place);
  // A rule with a `never` keeps files out on purpose.
  if (rule == rules.end() || rule->from.empty() || !rule->never.empty()) return;
  Strings from = rule->from;
  std::erase_if(from, [&](const std::string& path) { return base::glob_match(directory, path); });
  from.push_back(directory);
  fault.explain("This copy is the environment's own, so the rule may be older than its packages.");
  const std::string value = from.size() == 1 ? toml_string(from[0]) : "[" + toml_items(from) + "]";
  fault.fixes.push_back(advice("to allow it, change the rule at " + rule->place + " to: from = " + value));
}

}  // namespace torchguard::tool
