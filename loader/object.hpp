// An object as the loader sees it, loaded or about to be, and the namespace that holds it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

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
};

// `cwd` is the working directory at the time of the load; it matters only for a relative path.
ObjectPtr make_object(const std::string& path, base::FileId file, ElfInfo elf, const Platform& platform,
                      const std::string& cwd);

// Replaces $ORIGIN, $LIB and $PLATFORM, with or without braces.
std::string expand_tokens(std::string_view text, const std::string& origin, const Platform& platform);

std::vector<Directory> parse_search_list(std::string_view list, std::string_view separators,
                                         const std::string& origin, const Platform& platform);

class Namespace {
 public:
  void add(const ObjectPtr& object);
  void add_name(const std::string& name, const ObjectPtr& object) { names_.emplace(name, object); }
  void remove(const ObjectPtr& object);

  // By path, SONAME or a name that it was asked for under; never by base name.
  ObjectPtr find(const std::string& name) const;
  ObjectPtr find(base::FileId file) const;

  // `root` and its dependencies, breadth first: the scope of a handle. It ends where `is_last` says.
  using Test = std::function<bool(const ObjectPtr&)>;
  std::vector<ObjectPtr> closure(const ObjectPtr& root, const Test& is_last = {}) const;

  const std::vector<ObjectPtr>& global_scope() const { return global_; }
  void make_global(const std::vector<ObjectPtr>& objects);

 private:
  std::unordered_map<std::string, ObjectPtr> names_;
  std::map<base::FileId, ObjectPtr> files_;
  std::vector<ObjectPtr> global_;
};

}  // namespace torchguard::loader
