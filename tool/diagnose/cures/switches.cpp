#include "tool/diagnose/cures/switches.hpp"

#include <functional>

#include "base/paths.hpp"
#include "tool/launch/environment_edit.hpp"
#include "installs/catalogue.hpp"

namespace torchguard::diagnose {
namespace {

std::vector<trace::Fix> switches_that(const std::function<bool(const installs::Switch&)>& applies,
                                      const trace::Process& process) {
  std::vector<trace::Fix> fixes;
  for (const installs::Switch& known : installs::catalogue().switches) {
    const std::string value = base::value_of(known.values, "") + base::value_of(known.values, process.arch);
    if (value.empty() || base::value_of(process.environment, known.variable) == value || !applies(known))
      continue;
    fixes.push_back(EnvironmentEdit(process.environment).set(known.variable, value).fix());
    fixes.back().text += "  # " + known.effect;
  }
  return fixes;
}

}  // namespace

std::vector<trace::Fix> switches_for(const trace::Finding& finding, const trace::Process& process) {
  return switches_that(
      [&](const installs::Switch& known) {
        const auto matches = [&](const std::string& path) { return base::matches_any(known.paths, path); };
        return (known.codes.empty() || base::includes(known.codes, base::name_of(finding.code))) &&
               (matches(finding.culprit) || std::any_of(finding.files.begin(), finding.files.end(), matches));
      },
      process);
}

std::vector<trace::Fix> switches_for(const std::string& exception, const trace::Process& process) {
  return switches_that(
      [&](const installs::Switch& known) { return base::matches_any(known.symptoms, exception); }, process);
}

}  // namespace torchguard::diagnose
