// Puts the wheels of an install into the staging copy, with those that they need, and has a project's lock
// take them.
#pragma once

#include "tool/fix_search/plan.hpp"
#include "tool/staging/provenance.hpp"

namespace torchguard::tool {

struct WheelTools {
  const World& real;
  StagingCopy& staging;  // with the earlier steps in place
  const PlanSteps& earlier;
  const WheelFetcher& fetcher;
  Provenance& provenance;
};

// Adds them to `step`. Their metadata and their neighbours' must allow each other. Throws Rejected and
// InstallerFailed.
void add_wheels(const WheelTools& tools, const Install& install, PlanStep& step);

// The site of the environment in which an install has its package, or will. Throws Rejected.
std::string site_for(const World& real, const Install& install);

}  // namespace torchguard::tool
