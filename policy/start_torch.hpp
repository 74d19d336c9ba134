// Which torch a program is linked to, and so what ${TORCH} means to its start-up libraries.
//
// Only a directory that is plainly a torch's own counts, such as site-packages/torch or libtorch.
#pragma once

#include "loader/namespace.hpp"
#include "policy/files.hpp"

namespace torchguard::policy {

struct StartTorch {
  std::string directory;   // empty if there is none
  bool is_loaded = false;  // the program's libtorch comes from it; otherwise only a search path names it
};

// `linked` is the program and its dependencies, in load order.
StartTorch torch_of_start(const std::vector<loader::ObjectPtr>& linked, Files& files);

}  // namespace torchguard::policy
