#include "tool/diagnose/attribution.hpp"

#include "base/paths.hpp"
#include "tool/process/failed_load.hpp"

namespace torchguard::diagnose {

void add_file(trace::Finding& finding, const std::string& label, const std::string& path) {
  finding.details.push_back({label, shown(path)});
  finding.files.push_back(path);
}

void add_packages(Evidence& evidence, trace::Finding& finding) {
  base::Strings files = {finding.culprit};
  for (const std::string& path : std::exchange(finding.files, {}))
    base::add_once(files, shown(evidence.located(path)));
  std::vector<std::pair<std::string, base::Strings>> names;  // by package
  for (const std::string& path : files) {
    const installs::Package* package = evidence.owner(path);
    if (package == nullptr || package->version.empty()) continue;
    finding.packages.push_back({path, package->name, package->version});
    auto entry = std::find_if(names.begin(), names.end(),
                              [&](const auto& other) { return other.first == package->label(); });
    if (entry == names.end()) entry = names.insert(entry, {package->label(), {}});
    base::add_once(entry->second, base::base_name(path));
  }
  if (names.empty()) return;
  base::Strings parts;
  for (const auto& [label, some] : names) parts.push_back(label + " (" + base::list_some(some, 2) + ")");
  // First, since a long finding loses its last lines.
  finding.details.insert(finding.details.begin(), {"packages", base::join(parts, ", ")});
}

}  // namespace torchguard::diagnose
