// Writing a file so that no reader sees half of it, and so that it can be taken back.
#pragma once

#include "base/files.hpp"
#include "base/text.hpp"

namespace torchguard::tool {

struct FileChange {
  std::string file;
  std::optional<std::string> previous;  // absent if the file is new
  size_t new_directories = 0;           // how many of those that hold it were made for it
};

// How many directories are missing from the end of this path.
size_t missing_directories(const std::string& directory);

// Whether we could write this file, or make files in this directory, after making what is missing.
bool can_write(const std::string& path);

// A link is followed. The file keeps its owner and mode; a new one is as readable as its directory.
// Throws BadInput, with nothing changed.
FileChange replace_file(const std::string& file, const std::string& text);

void undo(const FileChange& change);

// Removes up to `count` directories from the end of this path, as far as they are empty.
void remove_empty_directories(std::string directory, size_t count);

// Keeps two of our processes from reading and replacing one file at the same time.
class DirectoryLock {
 public:
  explicit DirectoryLock(const std::string& file);

 private:
  base::Descriptor directory_;
};

}  // namespace torchguard::tool
