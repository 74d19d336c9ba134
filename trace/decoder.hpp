// Fills the structs of records.hpp from parsed JSON, within an allowance of memory. Only for reader.cpp.
#pragma once

#include <rapidjson/document.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "trace/json.hpp"

namespace torchguard::trace {

using Json = rapidjson::Value;

inline void require(bool well_formed) {
  if (!well_formed) throw std::invalid_argument("a member has the wrong type");
}

// Members of the wrong type throw; unknown ones are ignored.
struct Decoder {
  uint64_t allowance;  // of memory

  void spend(uint64_t bytes) {
    if (bytes > allowance) throw std::bad_alloc();
    allowance -= bytes;
  }

  template <class T>
  T decode(const Json& json) {
    spend(sizeof(T));
    T value;
    read(json, value);
    return value;
  }

  void read(const Json& json, std::string& text) {
    require(json.IsString());
    spend(json.GetStringLength());
    text = bytes_from_json_string({json.GetString(), json.GetStringLength()});
  }

  void read(const Json& json, bool& flag) {
    require(json.IsBool());
    flag = json.GetBool();
  }

  template <base::NamedEnum Enum>
  void read(const Json& json, Enum& value) {
    require(json.IsString());
    value = base::named<Enum>(json.GetString()).value_or(Enum());
  }

  // The bound is far above any size or time, and keeps sums of them from overflowing.
  template <std::integral T>
  void read(const Json& json, T& number) {
    constexpr int64_t kLargest = int64_t{1} << 56;
    if (std::is_unsigned_v<T> && json.IsUint64()) {
      number = static_cast<T>(std::min<uint64_t>(json.GetUint64(), kLargest));
      return;
    }
    require(json.IsInt64() && std::in_range<T>(json.GetInt64()) && json.GetInt64() <= kLargest &&
            json.GetInt64() >= -kLargest);
    number = static_cast<T>(json.GetInt64());
  }

  template <class T>
  void read(const Json& json, std::optional<T>& value) {
    if (!json.IsNull()) read(json, value.emplace());
  }

  template <class T>
  void read(const Json& json, std::vector<T>& list) {
    require(json.IsArray());
    spend(json.Size() * sizeof(T));
    list.reserve(json.Size());
    for (const Json& item : json.GetArray()) read(item, list.emplace_back());
  }

  template <class T>
  void read(const Json& json, std::map<std::string, T>& map) {
    require(json.IsObject());
    spend(json.MemberCount() * 4 * sizeof(std::string));
    for (const auto& member : json.GetObject())
      read(member.value, map[bytes_from_json_string(member.name.GetString())]);
  }

  template <HasFields T>
  void read(const Json& json, T& value) {
    require(json.IsObject());
    const auto name_of = [](const auto& member) {
      return std::string_view(member.name.GetString(), member.name.GetStringLength());
    };
    // The guard writes members in the order of the fields, so one pass mostly takes them all.
    auto next = json.MemberBegin();
    if (next != json.MemberEnd() && name_of(*next) == "type" && requires { T::kType; }) ++next;
    for_each_field(value, [&](std::string_view name, auto& field) {
      if (next != json.MemberEnd() && name_of(*next) == name) read((next++)->value, field);
    });
    if (next == json.MemberEnd()) return;
    for_each_field(value, [&](std::string_view name, auto& field) {
      const auto found =
          std::find_if(next, json.MemberEnd(), [&](const auto& member) { return name_of(member) == name; });
      if (found != json.MemberEnd()) read(found->value, field);
    });
  }
};

}  // namespace torchguard::trace
