// An install in the words of a project's own tool, so that its lock gets it too.
#pragma once

#include "tool/diagnose/fixes/change.hpp"

namespace torchguard::tool {

// Empty where the environment's installer can do it, because the next sync leaves the result alone. A
// dependency stays in its group, extra or member, and one that the project only inherits is not declared.
Strings project_command_for(const Install& install, const installs::MarkerFacts& facts);

}  // namespace torchguard::tool
