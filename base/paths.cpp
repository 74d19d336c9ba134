#include "base/paths.hpp"

#include <fnmatch.h>

#include "base/text.hpp"

namespace torchguard::base {

std::string base_name(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

std::string directory_name(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

std::string join_path(std::string_view directory, std::string_view name) {
  if (directory.empty() || name.starts_with('/')) return std::string(name);
  std::string path(directory);
  if (!path.ends_with('/')) path += '/';
  return path.append(name);
}

std::string normal_path(std::string_view path) {
  const bool absolute = path.starts_with('/');
  std::string result;  // each part has a slash before it
  result.reserve(path.size() + 1);
  while (!path.empty()) {
    const std::string_view part = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(part.size() + 1, path.size()));
    if (part.empty() || part == "." || (part == ".." && result.empty() && absolute)) continue;
    if (part == ".." && !result.empty() && !result.ends_with("/..")) {
      result.resize(result.rfind('/'));
    } else {
      result.append("/").append(part);
    }
  }
  if (result.empty()) return absolute ? "/" : ".";
  return absolute ? std::move(result) : result.substr(1);
}

std::vector<std::string> ancestors(std::string_view path) {
  std::vector<std::string> result;
  for (std::string current(path); current.starts_with('/') && current != "/";) {
    current = directory_name(current);
    result.push_back(current);
  }
  return result;
}

bool is_within(std::string_view path, std::string_view directory) {
  if (directory.empty() || !path.starts_with(directory)) return false;
  return path.size() == directory.size() || directory.ends_with('/') || path[directory.size()] == '/';
}

std::string site_directory(std::string_view path) {
  for (const std::string& directory : ancestors(normal_path(path))) {
    if (directory.ends_with("/site-packages") || directory.ends_with("/dist-packages")) return directory;
  }
  return "";
}

std::string import_name(std::string_view path) {
  const std::string normal = normal_path(path);
  const size_t start = site_directory(normal).size() + 1;
  return start == 1 ? "" : normal.substr(start, normal.find_first_of("/.", start) - start);
}

std::string library_stem(std::string_view path) {
  std::string name = base_name(path);
  name.resize(std::min(name.find(".so"), name.size()));
  const size_t mark = name.find_last_of("-.");
  const bool hashed = mark != std::string::npos && name.size() - mark == 9 &&
                      name.find_first_not_of("0123456789abcdef", mark + 1) == std::string::npos;
  return hashed ? library_stem(name.substr(0, mark)) : name;
}

bool glob_match(const std::string& pattern, const std::string& text) {
  // Most patterns are a literal start and a star, and most texts fail on that start.
  size_t literal = 0;
  for (const char c : pattern) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') break;
    if (literal == text.size() || text[literal++] != c) return false;
  }
  if (literal == pattern.size()) return literal == text.size();
  if (literal + 1 == pattern.size() && pattern.back() == '*') return true;
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& text) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const std::string& pattern) { return glob_match(pattern, text); });
}

bool has_wildcard(std::string_view pattern) {
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (contains("*?[", pattern.substr(i, 1))) return true;
    if (pattern[i] == '\\') ++i;
  }
  return false;
}

std::string escape_glob(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (contains("*?[\\", {&c, 1})) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

std::string unescape_glob(std::string_view pattern) {
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '\\' && i + 1 < pattern.size()) ++i;
    text += pattern[i];
  }
  return text;
}

}  // namespace torchguard::base
