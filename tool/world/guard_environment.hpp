// The policy and the variables with which a command runs under the guard. Each `python` is an interpreter
// from python.hpp, or "".
#pragma once

#include "policy/discovery.hpp"
#include "policy/variables.hpp"
#include "tool/common/environment_edit.hpp"

namespace torchguard::tool {

// libtorchguard.so of the same install as this program.
std::string shim_path();

// This program.
std::string tool_path();

struct PolicyChoice {
  std::string file;
  std::string profile;
};

// --policy, else TORCHGUARD_POLICY, else the nearest file. With a prefix, that environment's own policy
// lies under it.
policy::Discovered find_policy(const PolicyChoice& choice, const std::string& prefix = "");

// The same, but an unusable file is an error and one that is not trusted is reported.
policy::Policy usable_policy(const PolicyChoice& choice, const std::string& prefix = "");

// Throws BadInput if the policy is not trusted. A check that passed without its policy would be silently off.
void refuse_distrusted_policy(const PolicyChoice& choice);

// What the policy's variables would mean to this interpreter.
policy::Variables variables_for(const policy::Policy& policy, const std::string& python);

// Adds the shim, and nothing else.
void add_guard(EnvironmentEdit& edit);

// Adds the preloads that can be used, ahead of any others. Returns a line about each of the rest.
Strings add_preloads(EnvironmentEdit& edit, const policy::Policy& policy, const std::string& python);

// Adds the tunables for `static_tls`. Returns a line if this interpreter's glibc has none, or else "".
std::string add_static_tls(EnvironmentEdit& edit, const policy::Policy& policy, const std::string& python);

// Adds the shim and what the policy, over the environment's own, asks of a process's start.
void add_guard_and_policy(EnvironmentEdit& edit, const PolicyChoice& choice, const std::string& python);

}  // namespace torchguard::tool
