// An installed package, whichever program installed it.
#pragma once

#include "base/text.hpp"

namespace torchguard::installs {

enum class Manager { none, pip, uv, conda, dpkg, rpm };

// What an installer was given for a wheel.
enum class InstallSource { index, archive, repository, directory, editable };

class Site;

// A package by name, which stays valid when the environment has changed or was read again.
struct PackageId {
  std::string name;
  std::string version{};  // "" if it is not known

  std::string label() const { return version.empty() ? name : name + " " + version; }
  bool operator==(const PackageId&) const = default;
};

struct Package {
  std::string name;
  std::string version;
  Manager manager = Manager::none;
  std::string home;            // its site-packages; for conda, the environment
  std::string metadata;        // its dist-info directory, or its record in conda-meta
  std::string url;             // where it came from, if not from an index; for conda, the channel
  std::string build;           // conda's
  const Site* site = nullptr;  // the site that has its dist-info, or null

  bool is_half_removed = false;  // pip was stopped while it replaced this release
  InstallSource origin = InstallSource::index;

  PackageId id() const { return {name, version}; }
  std::string label() const { return id().label(); }
  bool is_wheel() const { return manager == Manager::pip || manager == Manager::uv; }
  // False for a package that conda installed, but that is known only by its dist-info.
  bool has_conda_record() const { return manager == Manager::conda && !build.empty(); }
  // Such a package must not be replaced from an index: the project of that name there may be unrelated, and
  // would lack the user's changes.
  bool is_from_a_directory() const {
    return origin == InstallSource::directory || origin == InstallSource::editable;
  }
};

}  // namespace torchguard::installs
