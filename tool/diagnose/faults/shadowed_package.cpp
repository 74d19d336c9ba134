// Python looks in the working directory and on PYTHONPATH first, so a source checkout, which lacks the
// compiled parts, is imported in place of the installed package. One that was built in place is used on
// purpose.
#include "tool/diagnose/fault.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "tool/world/package_code.hpp"

namespace torchguard::tool {
namespace {

// A package's compiled modules, as paths below its directory and without a suffix.
Strings compiled_parts(const std::string& package) {
  Strings parts = base::expand_glob(base::escape_glob(package) + "/*.so") +
                  base::expand_glob(base::escape_glob(package) + "/*/*.so");
  for (std::string& part : parts)
    part = part.substr(package.size(), part.find('.', part.rfind('/')) - package.size());
  return parts;
}

Fault shadowed_package_fault(Process& process, const Inventory::Shadow& shadow, Facts facts) {
  const std::string& found = shadow.found;
  const std::string module = base::split(base::base_name(found), ".").front();
  Fault fault{Code::shadowed_package, facts, found + " hides the installed " + module, found};
  fault.package = {module};
  fault.add("installed", shadow.installed);
  const std::string hiding = base::directory_name(found);
  const auto is_hiding = [&](const std::string& entry) {
    return base::same_file(process.world.located(entry), hiding);
  };
  if (Fix fix = fix_by(edit_of(process).take_out("PYTHONPATH", is_hiding)); !fix.empty())
    fault.fixes.push_back(std::move(fix));
  if (is_hiding(".")) {
    fault.explain("Python looks in the working directory first.");
    fault.fixes.push_back({{LeaveDirectory{hiding}}});
  }
  return fault;
}

}  // namespace

Faults shadowed_packages(Process& process, const Inventory& inventory) {
  Faults faults;
  PackageCode code(process.world);
  for (const Inventory::Shadow& shadow : inventory.shadows()) {
    const std::string& found = shadow.found;
    Strings lacking;
    if (compiled_parts(found).empty()) lacking = compiled_parts(shadow.installed);
    const bool is_quoted = base::contains(process.death.exception, found);
    if (lacking.empty() && !is_quoted) continue;
    const Reach reach = code.reach_of({found}, {found});
    const auto is_imported = [&](const std::string& part) {
      return reach.of_module(found + part) == Certainty::always;
    };
    const auto may_be_used = [&](const std::string& part) {
      return !inventory.is_whole() || reach.of_module(found + part) != Certainty::never ||
             reach.opens_libraries();
    };
    if (!is_quoted && std::ranges::none_of(lacking, may_be_used)) continue;
    const bool is_fatal = is_quoted || std::ranges::any_of(lacking, is_imported);
    faults.push_back(shadowed_package_fault(process, shadow, when(is_fatal, kFatal)));
  }
  return faults;
}

}  // namespace torchguard::tool
