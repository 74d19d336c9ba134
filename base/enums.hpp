// Enums whose values are stored or shown by name.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

// Follows an enum, with a name for each of its values in order.
#define TORCHGUARD_NAMES(Enum, ...) \
  constexpr auto names_of(Enum) { return std::array{__VA_ARGS__}; }

namespace torchguard::base {

template <class Enum>
concept NamedEnum = requires(Enum value) {
  names_of(value);
};

template <NamedEnum Enum>
std::string name_of(Enum value) {
  return names_of(value).at(static_cast<size_t>(value));
}

template <NamedEnum Enum>
std::optional<Enum> named(std::string_view name) {
  constexpr auto kNames = names_of(Enum());
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (name == kNames[i]) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace torchguard::base
