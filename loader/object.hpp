// An object as the loader sees it, loaded or about to be.
#pragma once

#include <memory>

#include "base/files.hpp"
#include "loader/elf_info.hpp"
#include "loader/platform.hpp"

namespace torchguard::loader {

// One entry of a search list, with its tokens expanded.
struct Directory {
  std::string path;  // ends in '/', or is empty for the working directory
  bool uses_origin = false;
};

struct Object;
using ObjectPtr = std::shared_ptr<Object>;

struct Object {
  std::string path;    // as opened
  std::string origin;  // what $ORIGIN means here
  base::FileId file;
  ElfInfo elf;  // tokens in `needed` are expanded
  std::vector<Directory> rpath;
  std::vector<Directory> runpath;
  std::weak_ptr<Object> parent;  // whose DT_NEEDED first loaded it; none for a dlopened object

  // Its scopes; see namespace.hpp.
  bool at_start = false;
  bool deep_bound = false;
  bool leads_group = false;
  std::vector<std::weak_ptr<Object>> groups;
};

// `cwd` is the working directory at the time of the load; it matters only for a relative path.
ObjectPtr make_object(const std::string& path, base::FileId file, ElfInfo elf, const Platform& platform,
                      const std::string& cwd);

// Replaces $ORIGIN, $LIB and $PLATFORM, with or without braces.
std::string expand_tokens(std::string_view text, const std::string& origin, const Platform& platform);

std::vector<Directory> parse_search_list(std::string_view list, std::string_view separators,
                                         const std::string& origin, const Platform& platform);

}  // namespace torchguard::loader
