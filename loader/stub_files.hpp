// Where stubs are put for the loader to open: private temporary files, or failing that, memfds.
#pragma once

#include "base/files.hpp"
#include "base/text.hpp"

namespace torchguard::loader {

inline constexpr const char* kStubName = "torchguard-stub-";  // how each file's name starts

class StubFiles {
 public:
  // `preferred` is a directory to try first, such as that of TMPDIR.
  explicit StubFiles(const std::string& preferred);
  StubFiles(const StubFiles&) = delete;
  StubFiles& operator=(const StubFiles&) = delete;
  ~StubFiles();

  // The path of a new file with these bytes, or "" with the cause in error().
  std::string add(const std::string& bytes);

  // Once the loader has them, temporary files can go.
  void unlink();

  // Leaves the files for another process to remove.
  void disown() { files_.clear(); }

  const base::Strings& paths() const { return paths_; }
  bool needs_this_process() const { return !memfds_.empty(); }
  int error() const { return error_; }

 private:
  std::string add_file(const std::string& directory, const std::string& bytes);
  std::string add_memfd(const std::string& bytes);

  base::Strings directories_;
  base::Strings paths_;
  base::Strings files_;
  // Kept open: a debugger that attaches later opens each path, and would hang on a reused descriptor.
  std::vector<std::pair<int, base::FileId>> memfds_;
  int error_ = 0;
};

}  // namespace torchguard::loader
