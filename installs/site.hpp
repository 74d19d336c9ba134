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

// A requirement, and what is installed for it.
struct Need {
  Requirement requirement;
  const Package* by = nullptr;
  const Package* installed = nullptr;  // null if none is

  bool is_met() const;
};

class Site {
 public:
  // It is read only as far as it is asked about. Safe from several threads.

  explicit Site(const std::string& directory);

  const std::deque<Package>& packages() const { return packages_; }
  const Package* find(const std::string& name) const;

  // By path. Only native libraries are kept.
  const std::multimap<std::string, RecordedFile>& libraries() const;
  std::vector<const RecordedFile*> records_of(const std::string& path) const;

 private:
  std::deque<Package> packages_;
  mutable std::once_flag indexed_;
  mutable std::multimap<std::string, RecordedFile> libraries_;
};

using Sites = std::vector<const Site*>;  // in the order of the import path

bool is_library_name(std::string_view path);

// Visits each line of `text` that may name a native library.
void for_each_library_line(std::string_view text, const std::function<void(std::string_view)>& visit);

// `pip install --target` and conda leave the records of what they replace.
bool is_current(const Package& package);

// A wheel that was compiled here has that, and so have a vendor's, and some of PyPI's that were only renamed.
bool has_plain_linux_tag(const Package& package);
bool is_editable(const Package& package);
// The absolute path of every file in its RECORD.
base::Strings recorded_paths(const Package& package);

// Its outermost packages and modules by their paths in the site, without a suffix: "six", "google/protobuf".
base::Strings top_modules(const Package& package);
// Whether the file has been written since its record was. A wheel's record can be wrong as it is shipped.
bool was_changed_later(const RecordedFile& record);

// Those that apply, without extras.
std::vector<Requirement> requirements_of(const Package& package, const MarkerFacts& facts);
// Those that only an extra asks for, by that extra.
std::multimap<std::string, Requirement> extras_of(const Package& package, const MarkerFacts& facts);
bool requires_any(const Package& package, const base::Strings& projects, const MarkerFacts& facts);

// Also those that it takes on through an extra of another package.
std::vector<Need> needs_of(const Package& package, const Sites& sites, const MarkerFacts& facts);
std::vector<Need> unmet_requirements(const Package& package, const Sites& sites, const MarkerFacts& facts);
// What the installed packages ask of the one with this name.
std::vector<Need> needs_for(const std::string& name, const Sites& sites, const MarkerFacts& facts);

const Package* find_package(const std::string& name, const Sites& sites);

}  // namespace torchguard::installs
