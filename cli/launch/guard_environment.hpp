// The policy and the variables with which a command runs under the guard.
#pragma once

#include "cli/command.hpp"
#include "diagnose/fixes/environment_edit.hpp"
#include "policy/discovery.hpp"
#include "policy/variables.hpp"

namespace torchguard::cli {

// libtorchguard.so of the same install as this program.
std::string shim_path();

// --policy, else TORCHGUARD_POLICY, else the nearest file.
policy::Discovered find_policy(const PolicyChoice& choice);

// The same, but an unusable file is an error and one that is not trusted is reported.
policy::Policy usable_policy(const PolicyChoice& choice);

// "FILE:LINE:COLUMN: cause", the line, and a caret under the column.
std::string error_with_excerpt(const policy::InvalidPolicy& error);

// What the policy's variables would mean to this interpreter.
policy::Variables variables_for(const policy::Policy& policy, const std::string& python);

// Adds the shim, and nothing else.
void add_guard(diagnose::EnvironmentEdit& edit);
bool is_guard(const std::string& preload_entry);
bool is_guarded(const base::Environment& environment);

// Adds the shim and what the policy asks of a process's start.
void add_guard_and_policy(diagnose::EnvironmentEdit& edit, const PolicyChoice& choice,
                          const std::string& python);

}  // namespace torchguard::cli
