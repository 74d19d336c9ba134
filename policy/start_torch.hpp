// Which torch a program is linked to, and so what ${TORCH} means to its start-up libraries.
//
// Only a directory that is plainly a torch's own counts, such as site-packages/torch or libtorch.
#pragma once

#include "loader/namespace.hpp"
#include "policy/files.hpp"
#include "policy/policy.hpp"

namespace torchguard::policy {

struct StartTorch {
  std::string directory;   // empty if there is none
  bool is_loaded = false;  // the program's libtorch comes from it; otherwise only a search path names it
};

// `linked` is the program and its dependencies, in load order.
StartTorch torch_of_start(const std::vector<loader::ObjectPtr>& linked, Files& files);

// For a program with no such torch, whose libtorch lies among other libraries, as in /usr/lib or its own
// lib/. The presets then take torch's libraries from there, but only in place of a copy that would fail.
void aim_presets_at_libtorch(Policy& policy, const std::vector<loader::ObjectPtr>& linked);

}  // namespace torchguard::policy
