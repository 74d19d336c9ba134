// Has the environment's own installer fetch wheels, so that its proxy, certificates and constraints hold. It
// puts each into an empty prefix, and never runs on the environment or on its copy.
#pragma once

#include "tool/apply/staged_wheel.hpp"
#include "tool/diagnose/fixes/change.hpp"

namespace torchguard::tool {

using PackageSources = std::vector<PackageSource>;

// Everything here throws InstallerFailed.
class WheelFetcher {
 public:
  // If the environment of a project has no installer, another does the work for its `python`.
  WheelFetcher(Installer installer, const std::string& python);

  // Each place in which the installer looks by its settings.
  const PackageSources& sources() const { return sources_; }

  struct Request {
    installs::Requirement wanted;
    PackageSources sources;
    bool is_fresh = false;  // not from a cache, which may share the damage of what was installed from it
    bool ignores_constraints = false;  // the user's
  };
  // Installs into the empty directory `prefix` the newest wheel that meets the request, without its
  // dependencies. Nothing is built. Throws Rejected if there is none.
  StagedWheel fetch(const Request& request, const std::string& prefix) const;

 private:
  bool read_settings_of_pip();
  void read_settings_of_uv();
  void ask_pip(const Request& request, Strings& words, base::Environment& variables) const;
  void ask_uv(const Request& request, Strings& words, base::Environment& variables) const;

  Installer installer_;
  base::Environment variables_;
  PackageSources sources_;
};

}  // namespace torchguard::tool
