// The policy and the variables with which a command runs under the guard.
#pragma once

#include "cli/commands/commands.hpp"
#include "policy/discovery.hpp"
#include "policy/variables.hpp"

namespace torchguard::cli {

// libtorchguard.so of the same install as this program.
std::string shim_path();

// --policy, else TORCHGUARD_POLICY, else the nearest file.
policy::Discovered find_policy(const Options& options);

// The same, but an unusable file is an error and one that is not trusted is reported.
policy::Policy usable_policy(const Options& options);

// "FILE:LINE:COLUMN: cause", the line, and a caret under the column.
std::string error_with_excerpt(const policy::InvalidPolicy& error);

// What the policy's variables would mean to this interpreter.
policy::Variables variables_for(const policy::Policy& policy, const std::string& python);

struct Setting {
  std::string name;
  std::string value;
  bool goes_in_front = false;  // of what the variable already holds
};

std::vector<Setting> guard_only();
std::vector<Setting> guard_settings(const Options& options, const std::string& python);
base::Environment with_settings(base::Environment environment, const std::vector<Setting>& settings);

}  // namespace torchguard::cli
