// A wheel that has been installed into an empty directory of its own. The same files are then put into a
// rehearsal and into the real environment, so what was proved is what the user gets.
#pragma once

#include <memory>
#include "installs/site.hpp"
#include "tool/apply/snapshot.hpp"

namespace torchguard::tool {

class StagedWheel {
 public:
  // `stage` is the prefix that it was installed into. Throws BadInput if that has no wheel.
  explicit StagedWheel(const std::string& stage);

  const installs::Package& package() const { return staged_->packages().front(); }
  bool has_native_code() const { return !staged_->libraries().empty(); }
  uint64_t bytes() const;

  Footprint footprint(const std::string& site) const;
  // Takes out the release that the site has, as an installer would, and puts this one in. It writes into no
  // file.
  void put_into(const std::string& site) const;

 private:
  // Where each of its files belongs, and where it is now.
  std::map<std::string, std::string> files_for(const std::string& site) const;
  Strings files_to_remove(const std::string& site) const;

  std::shared_ptr<const installs::Site> staged_;
};

}  // namespace torchguard::tool
