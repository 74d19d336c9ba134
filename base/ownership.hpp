// Whether someone else could have put a file there.
#pragma once

#include <sys/stat.h>

#include <string>

namespace torchguard::base {

bool is_foreign(const struct stat& status);

// The nearest of a real path and the directories above it that others can write to, or "".
std::string writable_by_others(const std::string& real_path);

}  // namespace torchguard::base
