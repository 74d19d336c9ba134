// The TORCHGUARD_* variables.
#pragma once

#include "policy/policy.hpp"
#include "trace/console.hpp"

namespace torchguard::shim {

enum class Detail { libraries, symbols, all };

struct Settings {
  base::Environment environment;  // whole, as at start; only a few of its variables are ever logged
  std::string directory;          // the working directory at start
  std::optional<policy::Mode> mode;
  Detail detail = Detail::symbols;
  trace::Verbosity verbosity = trace::Verbosity::normal;
  std::string log_directory;  // empty for the default
  std::string torch;
  base::Strings complaints;  // about values that make no sense

  std::string get(const std::string& name) const { return base::value_of(environment, name); }
  std::string detail_name() const;
};

Settings read_settings();

}  // namespace torchguard::shim
