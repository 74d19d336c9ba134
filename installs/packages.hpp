// Which installed package a file belongs to.
#pragma once

#include <optional>
#include <string>

namespace torchguard::installs {

struct Package {
  enum class Manager { none, pip, conda, dpkg };

  std::string name;
  std::string version;
  Manager manager = Manager::none;
  std::string wanted_torch;  // the torch version that its metadata pins, if any

  std::string label() const { return version.empty() ? name : name + " " + version; }
  std::string reinstall_command() const;
};

// From conda-meta, dist-info, dpkg's lists, or failing those, a Python package's version.py.
std::optional<Package> owner_of(const std::string& path);

// "reinstall torch 2.8.0: pip install ...", or `otherwise` for a file of no known package.
std::string reinstall_advice(const std::string& path, const std::string& otherwise);

}  // namespace torchguard::installs
