// Writes plain structs as JSON. A struct lists its members once, with TORCHGUARD_FIELDS, and that
// list drives both this writer and the reader.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// Templates, since a tuple of the members would double the compile time of every file that sees a record.
#define TORCHGUARD_FIELDS(...)                                  \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  template <class Take>                                         \
  void pass_fields(const Take& take_fields) {                   \
    take_fields(__VA_ARGS__);                                   \
  }                                                             \
  template <class Take>                                         \
  void pass_fields(const Take& take_fields) const {             \
    take_fields(__VA_ARGS__);                                   \
  }

#include "base/enums.hpp"

namespace torchguard::trace {

template <class T>
concept HasFields = requires {
  T::kFieldNames;
};

template <class Struct, class Visit>
void for_each_field(Struct& value, const Visit& visit) {
  std::string_view names = std::remove_const_t<Struct>::kFieldNames;
  const auto next_name = [&] {
    const std::string_view name = names.substr(0, names.find(','));
    names.remove_prefix(std::min(name.size() + 2, names.size()));
    return name;
  };
  value.pass_fields([&](auto&... field) { (visit(next_name(), field), ...); });
}

// Paths are bytes and JSON is Unicode. A byte that is not part of a UTF-8 character is written as the
// private-use character U+EF00 + byte, and so is each byte of a real character in that range.
void append_json_string(std::string& out, std::string_view bytes);
void append_json_list(std::string& out, const std::vector<const char*>& names);
std::string bytes_from_json_string(std::string text);

// Logs leave out members that are 0, false or empty; reports write them all.
enum class Members { non_empty, all };

class JsonWriter {
 public:
  JsonWriter(std::string& out, Members members) : out_(out), members_(members) {}

  void write(std::string_view text) { append_json_string(out_, text); }
  void write(const char* text) { append_json_string(out_, text); }
  void write(const std::vector<const char*>& names) { append_json_list(out_, names); }
  void write(const std::string& text) { append_json_string(out_, text); }

  template <class T>
  std::enable_if_t<std::is_integral_v<T>> write(T number) {
    if constexpr (std::is_same_v<T, bool>) {
      out_ += number ? "true" : "false";
    } else {
      out_ += std::to_string(number);
    }
  }

  template <base::NamedEnum Enum>
  void write(Enum value) {
    write(base::name_of(value));
  }

  template <class T>
  void write(const std::optional<T>& value) {
    if (value) return write(*value);
    out_ += "null";
  }

  template <class T>
  void write(const std::vector<T>& list) {
    out_ += '[';
    for (const T& item : list) {
      separate();
      write(item);
    }
    out_ += ']';
  }

  template <class T>
  void write(const std::map<std::string, T>& map) {
    out_ += '{';
    for (const auto& [name, value] : map) member(name, value);
    out_ += '}';
  }

  template <HasFields T>
  void write(const T& value) {
    out_ += '{';
    if constexpr (requires { T::kType; }) member("type", T::kType);
    for_each_field(value, [&](std::string_view name, const auto& field) {
      if (members_ == Members::non_empty && is_empty(field)) return;
      separate();
      out_.append(1, '"').append(name).append("\":");  // an identifier needs no escaping
      write(field);
    });
    out_ += '}';
  }

 private:
  template <class T>
  static bool is_empty(const T& value) {
    if constexpr (HasFields<T>) {
      return false;
    } else if constexpr (base::NamedEnum<T>) {
      return base::name_of(value).empty();
    } else if constexpr (requires { value.empty(); }) {
      return value.empty();
    } else {
      return !value;
    }
  }

  template <class T>
  void member(std::string_view name, const T& value) {
    separate();
    write(name);
    out_ += ':';
    write(value);
  }

  void separate() {
    if (out_.back() != '[' && out_.back() != '{') out_ += ',';
  }

  std::string& out_;
  Members members_;
};

template <class T>
void append_line(std::string& out, const T& value, Members members = Members::non_empty) {
  JsonWriter(out, members).write(value);
  out += '\n';
}

template <class T>
std::string to_json(const T& value, Members members = Members::all) {
  std::string out;
  append_line(out, value, members);
  return out;
}

}  // namespace torchguard::trace
