// Has conda, mamba or pixi install packages in a copy, and turns the result into edits of the original.
//
// The edits come from the records of the packages that changed. conda writes the prefix into some files. The
// copy's is the original's behind a scratch directory, so that part is cut out of them again. None of these
// tools runs on the real environment, and so none leaves a pin in its history.
#pragma once

#include "tool/fix_search/plan.hpp"
#include "tool/staging/rehearsal.hpp"

namespace torchguard::tool {

// Adds to `step` what these installs do, in their order. Throws Rejected and InstallerFailed.
void add_conda_packages(const World& real, Rehearsal& rehearsal, const PlanSteps& earlier,
                        const std::vector<Install>& installs, PlanStep& step);

// The bytes of a file without `top` in any path. In a binary file, each string keeps its place and its room.
std::string without_top(std::string bytes, const std::string& top);

}  // namespace torchguard::tool
