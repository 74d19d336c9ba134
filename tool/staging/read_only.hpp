// Makes directories read-only for one process and its children, with a mount namespace of their own. Many
// containers and old kernels refuse that.
#pragma once

#include "tool/common/basics.hpp"

namespace torchguard::tool {

// For a child, between fork and exec. Returns whether it worked.
bool make_read_only(const Strings& directories);

// Tries it in a child.
bool can_make_read_only(const Strings& directories);

}  // namespace torchguard::tool
