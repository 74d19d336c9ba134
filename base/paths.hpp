// Paths and shell patterns as text. Nothing here touches the disk.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace torchguard::base {

std::string base_name(std::string_view path);

// "." for a bare name. Symlinks and ".." are left alone, as the loader leaves them in $ORIGIN.
std::string directory_name(std::string_view path);

// `name` alone if it is absolute.
std::string join_path(std::string_view directory, std::string_view name);

// Without ".", ".." and repeated or trailing slashes.
std::string normal_path(std::string_view path);

// The directories that hold an absolute path, nearest first, "/" last.
std::vector<std::string> ancestors(std::string_view path);

// Whether `path` is `directory` or lies below it. Both must be normal.
bool is_within(std::string_view path, std::string_view directory);

// The site-packages or dist-packages directory that holds `path`, or "".
std::string site_directory(std::string_view path);

// What Python imports to reach it: "torch" for SITE/torch/lib/x.so; "" outside a site directory.
std::string import_name(std::string_view path);

// "libfoo" for "libfoo.so.1.2" and for the renamed copies in wheels, such as "libfoo-1a2b3c4d.so.1".
std::string library_stem(std::string_view path);
inline bool has_hashed_name(std::string_view path) {
  return !base_name(path).starts_with(library_stem(path) + ".so") && base_name(path) != library_stem(path);
}

bool glob_match(const std::string& pattern, const std::string& text);
bool matches_any(const std::vector<std::string>& patterns, const std::string& text);
bool has_wildcard(std::string_view pattern);
std::string escape_glob(std::string_view text);
std::string unescape_glob(std::string_view pattern);

}  // namespace torchguard::base
