// Makes files and directories where they will stay, so that they get the group and the default ACL of that
// place. Each takes its permissions from its parent directory, whatever the umask, but is never writable by
// everyone. Root gives them to that directory's owner. All of these throw BadInput.
#pragma once

#include "tool/apply/edits.hpp"

namespace torchguard::tool {

// Makes the missing ones above it too.
void make_directory(const std::string& directory);

// Makes what an edit puts at `path`, under the name `draft`, which is in the same directory or one above.
void make_draft(const std::string& draft, const std::string& path, const Edit& edit);

// Makes a hard link. Where that is refused, it makes a copy with the same mode and times, and the same owner
// if we may.
void link_or_copy(const std::string& from, const std::string& to);

void rename_file(const std::string& from, const std::string& to);

// Waits until a file or a directory's list is on the disk.
void flush(const std::string& path);

}  // namespace torchguard::tool
