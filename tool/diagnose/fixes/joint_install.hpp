// Packages that are moved one at a time can undo each other, and each command costs the user a round.
#pragma once

#include "tool/diagnose/fault.hpp"

namespace torchguard::tool {

// Where the first fixes of several errors are installs, puts one command for them all ahead of each.
void offer_joint_install(Faults& faults);

}  // namespace torchguard::tool
