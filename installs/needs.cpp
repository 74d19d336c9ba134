#include "installs/needs.hpp"

#include <algorithm>
#include <set>

#include "installs/versions.hpp"

namespace torchguard::installs {
namespace {

const std::vector<Requirement>& all_requirements(const Package& package) {
  static const std::vector<Requirement> none;
  return package.site == nullptr ? none : package.site->requirements(package);
}

std::vector<Requirement> requirements_for(const Package& package, const MarkerFacts& facts,
                                          const std::string& extra) {
  std::vector<Requirement> requirements;
  for (const Requirement& requirement : all_requirements(package)) {
    if (requirement.applies(facts, extra)) requirements.push_back(requirement);
  }
  return requirements;
}

}  // namespace

std::multimap<std::string, Requirement> extras_of(const Package& package, const MarkerFacts& facts) {
  std::multimap<std::string, Requirement> extras;
  for (const Requirement& requirement : all_requirements(package)) {
    if (requirement.applies(facts)) continue;
    for (const std::string& word : base::split(requirement.marker, "'\"")) {
      if (requirement.applies(facts, word)) extras.emplace(normal_name(word), requirement);
    }
  }
  return extras;
}

std::vector<Requirement> requirements_of(const Package& package, const MarkerFacts& facts) {
  return requirements_for(package, facts, "");
}

bool requires_any(const Package& package, const base::Strings& projects, const MarkerFacts& facts) {
  return std::ranges::any_of(all_requirements(package), [&](const Requirement& requirement) {
    return base::includes(projects, requirement.name) && requirement.applies(facts);
  });
}

std::vector<Need> needs_for(const std::string& name, const Sites& sites, const MarkerFacts& facts) {
  std::vector<Need> needs;
  for (const Site* site : sites) {
    for (const Package& package : site->packages()) {
      if (find_package(package.name, sites) != &package) continue;
      for (const Need& need : needs_of(package, sites, facts)) {
        if (need.requirement.name == name && package.name != name) needs.push_back(need);
      }
    }
  }
  return needs;
}

bool Need::is_met() const {
  return installed != nullptr && satisfies(installed->version, requirement.specifier).value_or(true);
}

std::vector<Need> needs_of(const Package& package, const Sites& sites, const MarkerFacts& facts) {
  std::vector<Need> needs;
  // Each is a package and one of its extras. The list grows as requirements ask for further extras.
  std::vector<std::pair<const Package*, std::string>> asked = {{&package, ""}};
  for (size_t next = 0; next < asked.size(); ++next) {
    const auto [by, extra] = asked[next];
    for (const Requirement& requirement : requirements_for(*by, facts, extra)) {
      const Need& need =
          needs.emplace_back(Need{requirement, &package, find_package(requirement.name, sites)});
      if (!need.is_met()) continue;  // the extras of another release name other packages
      for (const std::string& more : requirement.extras)
        base::add_once(asked, std::pair(need.installed, more));
    }
  }
  return needs;
}

std::vector<Need> unmet_requirements(const Package& package, const Sites& sites, const MarkerFacts& facts) {
  std::vector<Need> unmet;
  std::set<std::string> names;
  for (const Need& need : needs_of(package, sites, facts)) {
    if (!need.is_met() && names.insert(need.requirement.name).second) unmet.push_back(need);
  }
  return unmet;
}

}  // namespace torchguard::installs
