// Takes the home directory, user and host out of a report.
#pragma once

#include <set>

#include "trace/records.hpp"

namespace torchguard::tool {

class Redactor {
 public:
  // Also learns those of the person running this command.
  Redactor();
  void learn_person(const std::string& home, const std::string& user);
  void learn_host(const std::string& host);

  void apply(std::string& text) const;

  template <class T>
  void apply(T& value) const {
    if constexpr (trace::HasFields<T>) {
      trace::for_each_field(value, [&](std::string_view name, auto& field) {
        if (name != "label") apply(field);
      });
      if constexpr (std::is_same_v<T, trace::FixRecord>) {
        apply(value.words);
        apply(value.shell);
      }
    } else if constexpr (requires { value.second; }) {
      apply(value.second);
    } else if constexpr (requires { value.has_value(); }) {
      if (value) apply(*value);
    } else if constexpr (requires { value.begin(); }) {
      for (auto& item : value) apply(item);
    }
  }

 private:
  void replace_hosts(std::string& text) const;

  std::set<std::string, std::greater<>> homes_;  // so that a longer one goes before its start
  std::set<std::string, std::greater<>> users_;
  std::map<std::string, std::string, std::less<>> hosts_;
  std::set<size_t, std::greater<>> host_lengths_;
};

}  // namespace torchguard::tool
