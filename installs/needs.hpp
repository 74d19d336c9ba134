// What the installed packages ask of each other.
#pragma once

#include "installs/site.hpp"

namespace torchguard::installs {

// A requirement, and what is installed for it.
struct Need {
  Requirement requirement;
  const Package* by = nullptr;
  const Package* installed = nullptr;  // null if none is

  bool is_met() const;
};

// The requirements whose markers hold when no extra is asked for.
std::vector<Requirement> requirements_of(const Package& package, const MarkerFacts& facts);
// The requirements that only an extra has, by the name of that extra.
std::multimap<std::string, Requirement> extras_of(const Package& package, const MarkerFacts& facts);
bool requires_any(const Package& package, const base::Strings& projects, const MarkerFacts& facts);

// The package's own requirements, and those of the extras that it asks of other packages.
std::vector<Need> needs_of(const Package& package, const Sites& sites, const MarkerFacts& facts);
std::vector<Need> unmet_requirements(const Package& package, const Sites& sites, const MarkerFacts& facts);
// What the installed packages ask of the one with this name.
std::vector<Need> needs_for(const std::string& name, const Sites& sites, const MarkerFacts& facts);

}  // namespace torchguard::installs
