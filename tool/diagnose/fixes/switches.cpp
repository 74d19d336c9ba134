#include "tool/diagnose/fixes/switches.hpp"

#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

Fixes switches_that(const std::function<bool(const installs::Switch&)>& applies,
                    const trace::ProcessRecord& process) {
  Fixes fixes;
  for (const installs::Switch& known : installs::catalogue().switches) {
    const std::string value = base::value_of(known.values, "") + base::value_of(known.values, process.arch);
    if (value.empty() || base::value_of(process.environment, known.variable) == value || !applies(known))
      continue;
    Fix fix = fix_by(EnvironmentEdit(process.environment).set(known.variable, value));
    fix.remark = known.effect;
    fixes.push_back(std::move(fix));
  }
  return fixes;
}

bool switch_bears_on(const installs::Switch& known, const Fault& fault, const trace::Log& log) {
  const auto matches = [&](const std::string& path) { return base::matches_any(known.paths, path); };
  // A back end that did load fails only when it is used, so switching it off would not help.
  const auto has_loaded = [&](const trace::Load& load) { return load.succeeded() && matches(load.target()); };
  if (!known.used_by.empty() && std::ranges::any_of(log.loads, has_loaded)) return false;
  if (!known.codes.empty() && !base::includes(known.codes, base::name_of(fault.code))) return false;
  return matches(fault.culprit) || std::ranges::any_of(fault.files, matches);
}

}  // namespace

Fixes switches_for(const Fault& fault, const trace::Log& log) {
  return switches_that([&](const installs::Switch& known) { return switch_bears_on(known, fault, log); },
                       log.process);
}

bool takes_away_a_device(const Fix& fix, const std::string& program) {
  return std::ranges::any_of(installs::catalogue().switches, [&](const installs::Switch& known) {
    return fix.sets(known.variable) && base::matches_any(known.used_by, program);
  });
}

Fixes switches_for(const std::string& exception, const trace::ProcessRecord& process) {
  return switches_that(
      [&](const installs::Switch& known) { return base::matches_any(known.symptoms, exception); }, process);
}

}  // namespace torchguard::tool
