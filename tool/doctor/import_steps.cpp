#include "tool/doctor/import_steps.hpp"

#include "base/files.hpp"

namespace torchguard::cli {

ImportSteps read_steps(const std::string& path) {
  ImportSteps steps;
  const base::Strings fields = base::split(base::read_file(path).value_or(""), base::kNul);
  for (size_t i = 0; i + 4 < fields.size(); i += 4) {
    const std::string& kind = fields[i];
    if (kind == "shadowed") steps.shadows.push_back({fields[i + 1], fields[i + 2], fields[i + 3]});
    if (kind == "foreign") {
      steps.other_python = fields[i + 2];
      steps.python_version = fields[i + 3];
    }
    if (kind == "begin") steps.imports.push_back({fields[i + 1]});
    if (steps.imports.empty()) continue;
    if (kind == "imported")
      steps.imports.back() = {fields[i + 1], true, fields[i + 2],
                              fields[i + 3], "",   steps.imports.back().warnings};
    if (kind == "warning")
      base::add_once(steps.imports.back().warnings, fields[i + 1] + ": " + base::trim(fields[i + 2]));
    if (kind == "failed") steps.imports.back().error = base::trim("." + fields[i + 2]).substr(1);
  }
  return steps;
}

}  // namespace torchguard::cli
