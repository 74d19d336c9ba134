// Changes of files, as values. They are shown in a plan, made in a staging copy, and made for real by a
// journal.
#pragma once

#include <map>

#include "base/paths.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {

// What is to be at a path.
struct Edit {
  enum class Kind {
    remove,
    copy,  // of the file `value`
    text,  // `value` itself; a file that is there keeps its owner and mode
    link,  // to `value`
  };

  Kind kind = Kind::remove;
  std::string value{};
  // A program makes the file again when it is absent. So a change to it never stops an undo, and an undo puts
  // it back only if it is still absent.
  bool is_cache = false;
  std::optional<std::string> based_on{};  // for a text, the file as it was read; "" if there was none
};

// By real path. Directories are made as files need them, and removed when the edits leave them empty.
using Edits = std::map<std::string, Edit>;

// Adds edits that come after these.
void add_edits(Edits& edits, const Edits& later);

// A link is followed. Adds nothing if the file has that text already.
void add_text(Edits& edits, const std::string& file, const std::string& text);

// The path itself if it is no directory, and otherwise all that it holds but directories.
Strings files_below(const std::string& path);

// The path, or the nearest directory above it that exists.
std::string nearest_existing(std::string path);

// How many directories are missing from the end of this path.
size_t missing_directories(const std::string& directory);

// Whether we could write this file, or make files in this directory, after making what is missing.
bool can_write(const std::string& path);

// The directory that keeps us from making or removing this file, or "". It is the nearest existing one above.
std::string unwritable_directory_of(const std::string& file);

// Whether it is the dist-info directory of an installed package, and not one that a package has vendored.
inline bool is_dist_info(const std::string& path) {
  return path.ends_with(".dist-info") && base::directory_name(path).ends_with("-packages");
}

// Python trusts a .pyc file if its source has the same size and mtime, to the second. So when a source is
// replaced, its compiled forms must be removed.
void remove_compiled_forms(const std::string& source);
inline bool is_compiled_form(const std::string& path) {
  return path.ends_with(".pyc") && base::contains(path, "/__pycache__/");
}

// Removes a directory if it is empty, or has only an empty __pycache__. Python would import a leftover
// directory as a namespace package.
void remove_if_empty(const std::string& directory);

}  // namespace torchguard::tool
