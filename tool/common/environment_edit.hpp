// A change of variables, for fixes and for `env`, `run` and `doctor`. Making it twice is making it once.
#pragma once

#include <functional>

#include "base/paths.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {

class EnvironmentEdit {
 public:
  explicit EnvironmentEdit(base::Environment before) : before_(std::move(before)), after_(before_) {}

  // An empty value unsets it.
  EnvironmentEdit& set(const std::string& name, const std::string& value);

  // Entries that the list already has are moved. Does nothing if the list cannot hold one of them.
  EnvironmentEdit& put_first(const std::string& name, const Strings& entries);
  EnvironmentEdit& take_out(const std::string& name, const std::function<bool(const std::string&)>& matches);
  EnvironmentEdit& set_tunable(const std::string& tunable, const std::string& value);

  const base::Environment& before() const { return before_; }
  const base::Environment& result() const { return after_; }
  // Where a list only grows, its line keeps whatever the shell has in it.
  Strings shell_lines() const;
  const Strings& changed() const { return changed_; }

 private:
  std::string shell_line(const std::string& name) const;

  base::Environment before_;
  base::Environment after_;
  Strings changed_;
};

// The entries of a list such as LD_PRELOAD, split as its reader splits it.
Strings list_entries(const base::Environment& environment, const std::string& name);
// Those of `after` that `before` lacks.
Strings entries_gained(const base::Environment& before, const base::Environment& after,
                       const std::string& name);
bool is_list_variable(const std::string& name);

inline bool is_guard(const std::string& preload_entry) {
  return base::base_name(preload_entry).starts_with("libtorchguard");
}
inline bool is_guarded(const base::Environment& variables) {
  return std::ranges::any_of(list_entries(variables, "LD_PRELOAD"), is_guard);
}

}  // namespace torchguard::tool
