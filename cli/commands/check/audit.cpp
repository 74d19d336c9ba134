#include "cli/commands/check/audit.hpp"

#include <fnmatch.h>

#include "base/paths.hpp"
#include "cli/output.hpp"
#include "diagnose/faults/kinds.hpp"
#include "policy/rulebook.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::cli {
namespace {

class Auditor {
 public:
  Auditor(const trace::Log& log, const policy::Policy& policy)
      : log_(log),
        policy_(policy),
        values_(values_for(log)),
        variables_{log.torch.directory, log.process.prefix, base::directory_name(policy.file),
                   log.process.arch, &values_},
        book_(policy, variables_, [](const std::string&) { return std::nullopt; }) {}

  std::optional<policy::Breach> breach_by(const trace::Object& object) {
    const std::string name = base::base_name(object.name);
    if (auto unusable = book_.unusable_rule(name)) return unusable;
    if (auto forbidden = book_.forbids(name, object.realpath, false)) return forbidden;
    bool has_source = false;
    for (const policy::Rule& rule : policy_.rules) {
      if (!rule.preset.empty() || !rule.matches(name)) continue;
      for (const std::string& directory : base::ancestors(object.realpath)) {
        if (is_one_of(directory, rule.never))
          return policy::Breach{&rule, true, "it must never come from " + directory};
      }
      if (has_source || rule.from.empty() || rule.when != policy::When::always || book_.is_idle(rule))
        continue;
      has_source = true;
      if (!comes_from(rule, name, object)) return book_.not_from(rule);
    }
    return std::nullopt;
  }

 private:
  // The values that the run saw, and for other variables those of this shell.
  static base::Environment values_for(const trace::Log& log) {
    base::Environment values = log.policy.variables;
    if (!log.process.home.empty()) values.emplace("HOME", log.process.home);
    values.insert(log.process.environment.begin(), log.process.environment.end());
    values.insert(environment().begin(), environment().end());
    return values;
  }

  bool is_one_of(const std::string& directory, const base::Strings& paths) const {
    return std::any_of(paths.begin(), paths.end(), [&](const std::string& path) {
      const policy::Expansion expansion = policy::expand_path(path, variables_);
      return expansion.usable() &&
             fnmatch(base::normal_path(expansion.pattern).c_str(), directory.c_str(), FNM_PATHNAME) == 0;
    });
  }

  bool comes_from(const policy::Rule& rule, const std::string& name, const trace::Object& object) {
    const trace::Object& user = log_.object(object.needed_by);
    const bool bundled = (object.found_by == "rpath" || object.found_by == "runpath") &&
                         !log_.is_torch_file(user) &&
                         base::contains(user.rpath.value_or("") + user.runpath.value_or(""), "ORIGIN");
    return (rule.allow_bundled && bundled) ||
           is_one_of(base::directory_name(base::normal_path(object.path)), rule.from) ||
           is_one_of(base::directory_name(object.realpath), rule.from) ||
           (base::includes(log_.torch.files, object.realpath) &&
            is_one_of(log_.torch.directory + "/lib", rule.from)) ||
           book_.holds(rule, name, {object.realpath, base::file_id(object.realpath), object.soname});
  }

  const trace::Log& log_;
  const policy::Policy& policy_;
  base::Environment values_;
  policy::Variables variables_;
  policy::Rulebook book_;
};

}  // namespace

std::vector<trace::Finding> audit(const trace::Log& log, const policy::Policy& policy) {
  std::vector<trace::Finding> findings;
  Auditor auditor(log, policy);
  base::Strings loaded;
  for (const trace::Object* object : log.libraries()) {
    loaded.insert(loaded.end(),
                  {base::base_name(object->path), base::base_name(object->realpath), object->soname});
    const auto breach = object->name.empty() ? std::nullopt : auditor.breach_by(*object);
    if (!breach) continue;
    trace::Finding finding =
        diagnose::about_object(log, "policy-violation", *object,
                               base::base_name(object->name) + " breaks the policy: " + breach->why);
    finding.severity = trace::severity::kError;
    finding.event = std::max<trace::EventId>(object->load, 1);
    finding.details.insert(finding.details.begin(), {"found", finding.culprit});
    finding.details.push_back({"rule", breach->rule->place});
    if (!breach->rule->reason.empty()) finding.details.push_back({"reason", breach->rule->reason});
    findings.push_back(std::move(finding));
  }
  if (!log.torch.loaded || log.process.forked) return findings;
  for (const auto& [rule, library] : policy::unmet_requirements(policy, loaded)) {
    findings.push_back(trace::unmet_requirement(library, rule->place, rule->reason));
  }
  return findings;
}

}  // namespace torchguard::cli
