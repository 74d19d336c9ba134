// Has the environment's own installer do the fetching, so that its index, wheelhouse, proxy and constraints
// hold.
#pragma once

#include "tool/apply/staged_wheel.hpp"
#include "tool/diagnose/cures/change.hpp"

namespace torchguard::tool {

// Why a candidate is no cure.
struct Rejected : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The newest wheel that meets a requirement, without what it needs. Nothing is built. Throws Rejected.
StagedWheel fetch_wheel(const Install& install, const std::string& requirement, const std::string& stage);

// Throws Rejected.
void run_installer(const Install& install);

// Of the entries of a prefix, all but a base environment's cache and its other environments.
inline bool is_changed_by_conda(const std::string& name) {
  return name != "pkgs" && name != "envs" && !name.starts_with('.');
}

// What an installer that is run as a command may change.
Footprint footprint_of(const Installer& installer, const std::string& prefix);

}  // namespace torchguard::tool
