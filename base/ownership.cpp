#include "base/ownership.hpp"

#include <unistd.h>

#include "base/files.hpp"
#include "base/paths.hpp"

namespace torchguard::base {
namespace {

bool others_can_write(const struct stat& status) {
  const bool other_group = status.st_gid != getegid() && status.st_gid != 0;
  return is_foreign(status) || (status.st_mode & S_IWOTH) != 0 ||
         ((status.st_mode & S_IWGRP) != 0 && other_group);
}

}  // namespace

bool is_foreign(const struct stat& status) { return status.st_uid != geteuid() && status.st_uid != 0; }

std::string writable_by_others(const std::string& real_path) {
  if (const auto file = status(real_path); file && (file->st_mode & S_IWOTH) != 0) return real_path;
  bool holds_the_file = true;
  for (const std::string& directory : ancestors(real_path)) {
    const auto info = status(directory);
    // In a sticky directory others can add files, but cannot replace a subdirectory of ours.
    const bool shielded = info && !holds_the_file && (info->st_mode & S_ISVTX) != 0 && !is_foreign(*info);
    if (info && others_can_write(*info) && !shielded) return directory;
    holds_the_file = false;
  }
  return "";
}

}  // namespace torchguard::base
