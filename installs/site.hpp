// One site-packages directory, as its dist-info describes it. Whatever cannot be read is left out.
#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "installs/package.hpp"
#include "installs/requirements.hpp"

namespace torchguard::installs {

// A line of a RECORD.
struct RecordedFile {
  const Package* package = nullptr;
  std::string path;
  std::string hash;  // "sha256=...", or ""
  int64_t size = -1;

  // Whether the file has that size, and with `by_hash`, that content.
  bool is_intact(bool by_hash) const;
};

// Requirements and RECORDs are read only when they are asked for. Safe from several threads.
class Site {
 public:
  explicit Site(const std::string& directory);

  const std::deque<Package>& packages() const { return packages_; }
  const Package* find(const std::string& name) const;
  // Its other records of that package: an installer has written over them without removing them.
  std::vector<const Package*> replaced_by(const Package& package) const;
  // The package that installed a Python file or a directory, by its path below the site; or null.
  const Package* owner_of_module(const std::string& relative) const;
  // All of them, including those of its extras and those whose markers do not hold.
  const std::vector<Requirement>& requirements(const Package& package) const;

  // By path. Only native libraries are kept.
  const std::multimap<std::string, RecordedFile>& libraries() const;
  std::vector<const RecordedFile*> records_of(const std::string& path) const;

 private:
  void add_half_removed(Package package);
  void index_libraries_of(const Package& package) const;

  std::deque<Package> packages_;
  std::multimap<std::string, const Package*> by_name_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::vector<Requirement>> requirements_;  // by the path of the metadata
  mutable std::once_flag indexed_;
  mutable std::multimap<std::string, RecordedFile> libraries_;
};

using Sites = std::vector<const Site*>;  // in the order of the import path

// "sha256=...", as a RECORD has it.
std::string digest_of(const std::string& path);
std::string digest_of_text(std::string_view text);
// The same in hexadecimal, as conda has it.
std::string hex_digest_of_text(std::string_view text);

bool is_library_name(std::string_view path);

// Visits each line of `text` that may name a native library.
void for_each_library_line(std::string_view text, const std::function<void(std::string_view)>& visit);

// False for the record of a replaced release, which `pip install --target` and conda leave behind.
bool is_current(const Package& package);

// Whether its tag is linux_* rather than manylinux. That is so for a wheel that was compiled here, for a
// vendor's, and for some on PyPI whose file was only renamed.
bool has_plain_linux_tag(const Package& package);
// The values of one header of its METADATA, such as "Requires-Python".
base::Strings header_values(const Package& package, const std::string& header);
// The file or directory of a package that was installed from one; otherwise "".
std::string source_path(const Package& package);
// Every line of its RECORD.
std::vector<RecordedFile> recorded_files(const Package& package);
// The absolute path of every file in its RECORD.
base::Strings recorded_paths(const Package& package);

// Its outermost packages and modules by their paths in the site, without a suffix: "six", "google/protobuf".
base::Strings top_modules(const Package& package);
// Whether the file has been written since its record was. A wheel's record can be wrong as it is shipped.
bool was_changed_later(const RecordedFile& record);

const Package* find_package(const std::string& name, const Sites& sites);

}  // namespace torchguard::installs
