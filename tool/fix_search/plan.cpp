#include "tool/fix_search/plan.hpp"

namespace torchguard::tool {

std::string PackageChange::text() const {
  if (before.empty()) return name + " " + after + " (new)";
  if (after.empty()) return name + " " + before + " (removed)";
  if (before == after) return name + " " + before + " (again)";
  return name + " " + before + " -> " + after;
}

bool PlanStep::changes(const std::string& package) const {
  return std::ranges::count(packages, package, &PackageChange::name) > 0;
}

std::string PlanStep::label() const {
  Strings labels;
  for (const PackageChange& change : packages) labels.push_back(change.result().label());
  return labels.empty() ? record_of(fix).text : base::list_some(labels);
}

}  // namespace torchguard::tool
