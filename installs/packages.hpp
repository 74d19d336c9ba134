// Which installed package a library belongs to: by dist-info, conda-meta, dpkg or rpm. Each of those is
// read once. Safe from several threads.
#pragma once

#include <memory>

#include "base/files.hpp"
#include "installs/needs.hpp"

namespace torchguard::installs {

class Installed {
 public:
  Installed();
  ~Installed();

  const Site& site(const std::string& directory);
  // Null for a file of no known package. If two wheels list the file, the one whose record matches it.
  const Package* owner_of(const std::string& path);
  // The conda package that a wheel was installed over, or null.
  const Package* conda_package_under(const Package& wheel);
  // conda's record of the package that brought this dist-info, or null.
  const Package* conda_record_of(const Package& distribution);
  // What each wheel that lists this file says of it.
  std::vector<const RecordedFile*> records_of(const std::string& path);
  // If a wheel's file has changed or was overwritten by another wheel, the RECORD line that it does not
  // match; otherwise null.
  const RecordedFile* broken_record(const std::string& path);

 private:
  class Owners;

  // The file itself may be a link into a cache, as uv makes them, so only its directory is resolved.
  std::string as_listed(const std::string& path);

  std::mutex mutex_;
  base::KnownLinks links_;
  std::map<std::string, Site> sites_;
  std::unique_ptr<Owners> owners_;
};

}  // namespace torchguard::installs
