// Makes files and directories where they will stay, so that they get the group and the default ACL of that
// place. Each is as open as the directory that holds it, whatever the umask, but never to everyone's writes.
// Root makes them for that directory's owner. All of these throw BadInput.
#pragma once

#include "tool/apply/edits.hpp"

namespace torchguard::tool {

// With those above it.
void make_directory(const std::string& directory);

// What an edit puts at `path`, under the name `draft`, which is in the same directory or one above.
void make_draft(const std::string& draft, const std::string& path, const Edit& edit);

// A second name for a file or link; or where that is refused, a copy with its mode and times, and its owner
// if we may.
void make_twin(const std::string& from, const std::string& to);

void rename_file(const std::string& from, const std::string& to);

// Waits until a file or a directory's list is on the disk.
void flush(const std::string& path);

}  // namespace torchguard::tool
