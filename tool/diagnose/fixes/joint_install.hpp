// Installs that are run one at a time can undo each other, and after each the user must run the program
// again.
#pragma once

#include "tool/diagnose/fault.hpp"

namespace torchguard::tool {

// Where the first fixes of several errors are installs, puts one command for them all ahead of each.
void offer_joint_install(Faults& faults);

}  // namespace torchguard::tool
