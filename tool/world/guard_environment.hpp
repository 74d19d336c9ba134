// The policy and the variables with which a command runs under the guard.
#pragma once

#include "tool/cli/command.hpp"
#include "tool/launch/environment_edit.hpp"
#include "policy/discovery.hpp"
#include "policy/variables.hpp"

namespace torchguard::cli {

// libtorchguard.so of the same install as this program.
std::string shim_path();

// This program.
std::string tool_path();

// ${PREFIX} of an interpreter, given as for --python.
std::string prefix_of(const std::string& python);

// --policy, else TORCHGUARD_POLICY, else the nearest file. With a prefix, that environment's own policy
// lies under it.
policy::Discovered find_policy(const PolicyChoice& choice, const std::string& prefix = "");

// The same, but an unusable file is an error and one that is not trusted is reported.
policy::Policy usable_policy(const PolicyChoice& choice, const std::string& prefix = "");

// For a gate, which would be silently off if it passed for want of its policy. Throws BadInput.
void refuse_distrusted_policy(const PolicyChoice& choice);

// "FILE:LINE:COLUMN: cause", the line, and a caret under the column.
std::string error_with_excerpt(const policy::InvalidPolicy& error);

// What the policy's variables would mean to this interpreter.
policy::Variables variables_for(const policy::Policy& policy, const std::string& python);

// Adds the shim, and nothing else.
void add_guard(diagnose::EnvironmentEdit& edit);
bool is_guard(const std::string& preload_entry);
bool is_guarded(const base::Environment& environment);

// Adds the preloads that can be used, ahead of any others. Returns a line about each of the rest.
base::Strings add_preloads(diagnose::EnvironmentEdit& edit, const policy::Policy& policy,
                           const std::string& python);

// Adds the tunables for `static_tls`. Returns a line if this interpreter's glibc has none, or else "".
std::string add_static_tls(diagnose::EnvironmentEdit& edit, const policy::Policy& policy,
                           const std::string& python);

// Adds the shim and what the policy, over the environment's own, asks of a process's start.
void add_guard_and_policy(diagnose::EnvironmentEdit& edit, const PolicyChoice& choice,
                          const std::string& python);

}  // namespace torchguard::cli
