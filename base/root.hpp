// Another file system in place of this machine's, as after chroot, which needs privileges that we lack.
//
// While a Root exists, every path that base/files.hpp reads is looked up below its directory. Links are
// followed here and not by the kernel, so neither an absolute link nor ".." leads out of it.
#pragma once

#include <string>

namespace torchguard::base {

// One at a time, and only while the program has one thread.
class Root {
 public:
  // Relative paths start at `working_directory`, which is inside it.
  explicit Root(const std::string& directory, const std::string& working_directory = "/");
  Root(const Root&) = delete;
  Root& operator=(const Root&) = delete;
  ~Root();
};

bool is_in_root();

}  // namespace torchguard::base
