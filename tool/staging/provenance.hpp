// Whose code may be fetched and run. A name does not identify a project: a private `ops` and the public one
// are unrelated. So a package comes only from where its installed release came from:
//
//   - the source that the project's lock names, or else
//   - each source of the installer that serves the installed version with the same metadata.
//
// A package of the catalogue, and an absent one that trusted metadata requires, come from any source of the
// installer. So does one that the user allows.
#pragma once

#include "tool/staging/staging_copy.hpp"
#include "tool/staging/wheel_fetcher.hpp"

namespace torchguard::tool {

// Whether the user allows the package with this name, though its source is in doubt for this reason.
using Consent = std::function<bool(const std::string& name, const std::string& reason)>;

class Provenance {
 public:
  Provenance(const World& real, StagingCopy& staging, const WheelFetcher& fetcher,
             std::optional<Project> project, Consent consent);

  // Throws NotAllowed and InstallerFailed. `locked` is the project's lock as it will be.
  PackageSources sources_of(const std::string& name, const LockedPackages& locked,
                            bool is_required_by_candidate);

 private:
  struct TrustedSources {
    PackageSources sources;
    std::string doubt{};  // why there are none
  };

  const TrustedSources& trusted_sources_of(const installs::Package& installed, const LockedPackages& locked);
  PackageSources sources_that_serve(const installs::Package& installed);
  bool serves(const PackageSource& source, const installs::Package& installed);
  std::string doubt_about_absent(const std::string& name, const LockedPackages& locked);

  const World& real_;
  StagingCopy& staging_;
  const WheelFetcher& fetcher_;
  PackageSources usual_;
  Consent consent_;
  std::map<std::string, TrustedSources> trusted_;
};

}  // namespace torchguard::tool
