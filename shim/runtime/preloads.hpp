// Takes a launcher's pins out of the environment, so that no child inherits them. See trace/handover.hpp.
#pragma once

#include <array>

namespace torchguard::shim {

// Does that, unless it is done. Returns the two entries that were emptied, or nulls.
std::array<const char*, 2> take_handover();

}  // namespace torchguard::shim
