// Has conda, mamba or pixi install packages in a copy, and turns the result into edits of the original.
//
// The edits come from the records of the packages that changed. conda writes the prefix into some files. The
// copy's prefix is a scratch directory, its `top`, followed by the original's prefix, so `top` is cut out of
// those files again. None of these tools runs on the real environment, and so none leaves a pin in its
// history.
#pragma once

#include "tool/fix_search/plan.hpp"
#include "tool/staging/staging_copy.hpp"

namespace torchguard::tool {

// Adds to `step` what these installs do, in their order. Throws Rejected and InstallerFailed.
void add_conda_packages(const World& real, StagingCopy& staging, const PlanSteps& earlier,
                        const std::vector<Install>& installs, PlanStep& step);

// The bytes of a file without `top` in any path. In a binary file, each string is padded with NULs, so that
// no offset changes.
std::string without_top(std::string bytes, const std::string& top);

}  // namespace torchguard::tool
