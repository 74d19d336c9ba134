// The TORCHGUARD_* variables.
#pragma once

#include "policy/policy.hpp"
#include "trace/console.hpp"
#include "trace/handover.hpp"

namespace torchguard::shim {

struct Settings {
  base::Environment environment;  // whole, as at start; only a few of its variables are ever logged
  std::string directory;          // the working directory at start
  std::optional<policy::Mode> mode;
  trace::BindingDetail detail = trace::BindingDetail::symbols;
  trace::Verbosity verbosity = trace::Verbosity::normal;
  std::string log_directory;  // empty for the default
  std::string torch;
  trace::Handover handover;
  std::map<std::string, std::string> complaints;  // by variable, about values that make no sense

  std::string get(const std::string& name) const { return base::value_of(environment, name); }
};

Settings read_settings();

}  // namespace torchguard::shim
