// Python looks in the working directory and on PYTHONPATH first, so a source checkout, which lacks the
// compiled parts, is imported in place of the installed package.
#include "base/paths.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/launch/environment_edit.hpp"
#include "tool/diagnose/cures/variables.hpp"

namespace torchguard::diagnose {

trace::Finding shadowed_package(const std::string& module, const std::string& found,
                                const std::string& installed, const std::string& hiding,
                                const base::Environment& environment) {
  trace::Finding finding;
  finding.code = trace::Code::shadowed_package;
  finding.severity = trace::Severity::error;
  finding.culprit = found;
  finding.summary = found + " hides the installed " + module;
  finding.details.push_back({"installed", installed});
  const auto is_hiding = [&](const std::string& entry) {
    return base::same_file(entry.empty() ? "." : entry, hiding);
  };
  if (trace::Fix fix = EnvironmentEdit(environment).take_out("PYTHONPATH", is_hiding).fix(); !fix.env.empty())
    finding.fixes.push_back(std::move(fix));
  if (base::same_file(hiding, ".")) {
    finding.details.push_back({"", "Python looks in the working directory first."});
    finding.fixes.push_back(advice("run from another directory than " + base::shell_quote(hiding)));
    finding.fixes.back().change_directory = true;
  }
  return finding;
}

}  // namespace torchguard::diagnose
