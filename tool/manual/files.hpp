// The two texts that are compiled in for this folder alone.
#pragma once

#include "installs/toml_values.hpp"

namespace torchguard::tool {

inline constexpr installs::EmbeddedFile kManualFiles[] = {
#include "tool/manual_files.inc"
};
inline constexpr const installs::EmbeddedFile& kErrorsFile = kManualFiles[0];
inline constexpr const installs::EmbeddedFile& kFindingsPage = kManualFiles[1];

}  // namespace torchguard::tool
