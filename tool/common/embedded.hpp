// Files that are compiled into the tool.
#pragma once

#include "base/text.hpp"

namespace torchguard::tool {

// By the file's name without its extension.
inline std::string_view embedded_file(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kFiles[] = {
#include "tool/embedded_files.inc"
  };
  for (const auto& [known, text] : kFiles) {
    if (known == name) return text;
  }
  return {};
}

}  // namespace torchguard::tool
