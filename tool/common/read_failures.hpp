// Files that are there and could not be read. Every reader takes such a file for an empty one, so a command
// that has met one must not pass.
#pragma once

#include "tool/common/basics.hpp"

namespace torchguard::tool {

void watch_for_unread_files();

// With errno, by path.
std::map<std::string, int> unread_files();

// A line for each that failed for want of memory or descriptors, or by an I/O error. A lack of permission is
// a fact of the environment, for the checks to judge.
Strings failed_reads();

}  // namespace torchguard::tool
