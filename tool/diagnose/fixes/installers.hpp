// Which program installs into a place, and how.
#pragma once

#include <optional>
#include "tool/diagnose/fixes/change.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// Whether a directory holds the packages of another version of Python.
bool is_of_another_python(const World& world, const std::string& site);

// What installs wheels into a site; nothing if there is no safe way. `manager` is what installed its others.
std::optional<Installer> wheel_installer(const World& world, const std::string& site,
                                         installs::Manager manager);

// An install where `neighbour` is. If no command is safe, the fix is advice.
Fix wheel_fix(const World& world, const installs::Package& neighbour, Install::Aim aim,
              const Requirements& what, const std::string& index = "");
Fix conda_fix(const World& world, const installs::Package& neighbour, Install::Aim aim,
              const Requirements& what);

inline installs::Requirement conda_pin(const installs::Package& package) {
  return installs::releases_of(package.name, "=" + package.version + "=" + package.build);
}

}  // namespace torchguard::tool
