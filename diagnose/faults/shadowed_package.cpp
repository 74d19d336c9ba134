// Python looks in the working directory and on PYTHONPATH first, so a source checkout, which lacks the
// compiled parts, is imported in place of the installed package.
#include "base/paths.hpp"
#include "diagnose/faults/kinds.hpp"
#include "diagnose/fixes/variables.hpp"

namespace torchguard::diagnose {

trace::Finding shadowed_package(const std::string& module, const std::string& found,
                                const std::string& installed, const std::string& hiding,
                                const base::Environment& environment) {
  trace::Finding finding;
  finding.code = "shadowed-package";
  finding.severity = trace::severity::kError;
  finding.culprit = found;
  finding.summary = found + " hides the installed " + module;
  finding.details.push_back({"installed", installed});
  base::Strings entries = base::split(base::value_of(environment, "PYTHONPATH"), ":");
  if (std::erase_if(entries, [&](const std::string& entry) {
        return base::same_file(entry.empty() ? "." : entry, hiding);
      }) > 0) {
    finding.fixes.push_back(set_list("PYTHONPATH", entries));
  }
  if (base::same_file(hiding, ".")) {
    finding.details.push_back({"", "Python looks in the working directory first."});
    finding.fixes.push_back(advice("run from another directory than " + base::shell_quote(hiding)));
    finding.fixes.back().change_directory = true;
  }
  return finding;
}

}  // namespace torchguard::diagnose
