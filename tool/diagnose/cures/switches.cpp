#include "tool/diagnose/cures/switches.hpp"

#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

Cures switches_that(const std::function<bool(const installs::Switch&)>& applies,
                    const trace::Process& process) {
  Cures cures;
  for (const installs::Switch& known : installs::catalogue().switches) {
    const std::string value = base::value_of(known.values, "") + base::value_of(known.values, process.arch);
    if (value.empty() || base::value_of(process.environment, known.variable) == value || !applies(known))
      continue;
    cures.emplace_back(cure_by(EnvironmentEdit(process.environment).set(known.variable, value))).remark =
        known.effect;
  }
  return cures;
}

}  // namespace

Cures switches_for(const Fault& fault, const trace::Process& process) {
  return switches_that(
      [&](const installs::Switch& known) {
        const auto matches = [&](const std::string& path) { return base::matches_any(known.paths, path); };
        return (known.codes.empty() || base::includes(known.codes, base::name_of(fault.code))) &&
               (matches(fault.culprit) || std::ranges::any_of(fault.files, matches));
      },
      process);
}

Cures switches_for(const std::string& exception, const trace::Process& process) {
  return switches_that(
      [&](const installs::Switch& known) { return base::matches_any(known.symptoms, exception); }, process);
}

}  // namespace torchguard::tool
