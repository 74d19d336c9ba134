// Lookup in the bytes of ld.so.cache: the old format, the new one, or the old followed by the new.
#pragma once

#include <string>
#include <string_view>

#include "loader/platform.hpp"

namespace torchguard::loader {

// The one path that the loader would take for `name`, or "". Damaged data gives "".
std::string lookup_cache(std::string_view cache, std::string_view name, const Platform& platform);

}  // namespace torchguard::loader
