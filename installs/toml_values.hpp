// Reading the catalogue, which is ours and so is known to be well formed.
#pragma once

#include <stdexcept>

#include "base/text.hpp"
#include "base/toml.hpp"

namespace torchguard::installs {

using TomlValue = toml::node_view<const toml::node>;
using EmbeddedFile = std::pair<std::string_view, std::string_view>;  // its name and its text

inline toml::table parse_embedded(const EmbeddedFile& file) {
  toml::parse_result result = toml::parse(file.second);
  if (!result)
    throw std::logic_error(std::string(file.first) + ".toml: " + std::string(result.error().description()));
  return std::move(result).table();
}

// None for a value that is absent.
inline std::vector<TomlValue> items_of(TomlValue value) {
  std::vector<TomlValue> items;
  for (size_t i = 0; value[i]; ++i) items.push_back(value[i]);
  return items;
}

inline std::string text_of(TomlValue value) { return value.value_or(std::string()); }

inline base::Strings texts_of(TomlValue value) {
  base::Strings texts;
  for (const TomlValue item : items_of(value)) texts.push_back(text_of(item));
  return texts;
}

}  // namespace torchguard::installs
