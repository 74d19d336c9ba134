// conda writes an environment's path into some libraries as it installs them. Without a build ID, one file of
// one package then has another sample at each prefix.
#pragma once

#include "tool/logs/diff/builds.hpp"

namespace torchguard::tool {

// Whether the two differ only for that reason. The files themselves decide if both are still here, and
// otherwise the versions that the logs list.
bool is_relocated_copy(const Build& first, const Build& second);

}  // namespace torchguard::tool
