// Additions to the text of a policy. Every byte that it had stays, and in its order, but for the number of
// a `static_tls` that grows.
#pragma once

#include "policy/policy.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {

// Whole lines that were replaced by others.
struct Hunk {
  std::string before;
  std::string after;
};

// Takes these edits out of a text that may have had others since. Lines that are no longer as we left them
// stay.
std::string without_edits(std::string text, const std::vector<Hunk>& edits);

class PolicyText {
 public:
  // `text` must be a valid policy. Where `profile` replaces a setting, it is the profile's that changes.
  PolicyText(std::string text, std::string profile);

  // Each returns what it added, as a person would write it.
  std::string add_preloads(const Strings& paths, const std::string& reason);
  std::string set_static_tls(uint64_t bytes, const std::string& reason);
  std::string add_rule(const policy::Rule& rule);

  const std::string& text() const { return text_; }
  const std::vector<Hunk>& edits() const { return edits_; }

 private:
  // Where a value is in the text.
  struct ValueSpan {
    size_t begin = 0;
    size_t end = 0;
    size_t end_of_last_item = 0;  // of a list that has any
  };

  std::optional<ValueSpan> find(const std::string& key, bool in_profile) const;
  std::optional<ValueSpan> find_setting(const std::string& key) const;
  size_t line_start(size_t at) const;
  void insert(size_t at, const std::string& lines, size_t replaced = 0);
  void add_setting(const std::string& lines);
  void add_to_list(const ValueSpan& list, const std::string& items);
  void add_line_to_list(const ValueSpan& list, const std::string& items);

  std::string text_;
  std::string profile_;
  size_t first_;  // past a byte order mark
  std::string newline_;
  std::vector<Hunk> edits_;
};

}  // namespace torchguard::tool
