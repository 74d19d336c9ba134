// A policy's `preload` entries as files.
#pragma once

#include "policy/policy.hpp"
#include "policy/variables.hpp"

namespace torchguard::policy {

struct PreloadFile {
  std::string path;
  std::string place;
  std::string objection;  // why it cannot be used, or ""
};

std::vector<PreloadFile> resolve_preloads(const Policy& policy, const Variables& variables);

}  // namespace torchguard::policy
