// A wheel that has been installed into an empty directory of its own. The same files are then put into a
// staging copy and into the real environment, so what was tried is what the user gets.
#pragma once

#include <memory>

#include "installs/site.hpp"
#include "tool/apply/edits.hpp"

namespace torchguard::tool {

class StagedWheel {
 public:
  // `prefix` is the directory that it was installed into. Throws BadInput if that has no wheel.
  explicit StagedWheel(const std::string& prefix);

  const installs::Package& package() const { return *package_; }
  bool has_native_code() const { return !staged_->libraries().empty(); }
  uint64_t bytes() const;

  // The edits that take out the release that the site has, as an installer would, and put this one in.
  Edits edits_for(const std::string& site) const;

 private:
  std::shared_ptr<const installs::Site> staged_;
  const installs::Package* package_ = nullptr;
};

// The edits that take the package with this name out of a site. A file that another wheel lists too stays.
Edits removal_of(const std::string& name, const std::string& site);

}  // namespace torchguard::tool
