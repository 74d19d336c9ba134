// torchguard.lock: what was loaded when someone last looked. docs/lock.md has the format.
#pragma once

#include <set>

#include "tool/world/guard_environment.hpp"

namespace torchguard::tool {

inline constexpr const char* kFromSystem = "system";
// A directory that no variable of a policy reaches.
inline constexpr const char* kFromElsewhere = "elsewhere";

// It has a package and a version, or else a `from`.
struct LockedLibrary {
  std::string name;
  std::string package{};
  std::string version{};
  std::string from{};

  // "numpy 2.1.0", "the system", or a directory.
  std::string origin() const;
  // The lines of one package stand together, and those with none come last.
  bool operator<(const LockedLibrary& other) const {
    return std::tie(from, package, version, name) <
           std::tie(other.from, other.package, other.version, other.name);
  }
};
using Lock = std::set<LockedLibrary>;

// The lock lies beside the policy, or in the working directory if there is no policy.
std::string lock_path(const PolicyChoice& choice);

// The lock is of a later format. Unlike a damaged lock, it must not be overwritten.
struct NewerLock : BadInput {
  using BadInput::BadInput;
};

// Throws BadInput if it is absent or damaged.
Lock read_lock(const std::string& path);
std::string lock_text(const Lock& lock);

}  // namespace torchguard::tool
