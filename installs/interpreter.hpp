// Where an interpreter's environment and its torch are, worked out from files without running it.
#pragma once

#include "base/text.hpp"

namespace torchguard::installs {

struct Interpreter {
  std::string prefix;
  std::string version;            // "3.11"; empty if unknown
  base::Strings python_path;      // of PYTHONPATH
  base::Strings site_candidates;  // where its site-packages can be, in import order
  bool is_free_threaded = false;
  std::string base_prefix;  // of a virtual environment's base; otherwise the prefix
  std::string user_site;    // "" if it uses none

  // The site candidates that exist.
  base::Strings site_directories() const;
  // PYTHONPATH, then each site directory with those that its .pth files name.
  base::Strings import_path() const;
};

// `path` is the program as it was started: a virtual environment is known by its unresolved link.
// `flags` are the letters of its options, of which -E, -I, -s and -S count.
Interpreter inspect_interpreter(const std::string& path, const base::Environment& environment,
                                const std::string& version_hint = "", std::string_view flags = "");

// The first `name` on PATH, or `name` itself if it has a slash; "" if there is none.
std::string find_program(const std::string& name, const base::Environment& environment);

// A script's interpreter, through `env` if need be; any other program itself.
std::string executable_behind(const std::string& program, const base::Environment& environment);

bool is_torch_package(const std::string& directory);

// The text that a line such as `cuda: str = '12.8'` of a Python file gives to a name, or "".
std::string python_constant(const std::string& file, const std::string& name);

// The torch package that holds this file, or "".
std::string torch_package_of(const std::string& file);

// A guess at the torch that would be imported: one beside the package of `requester`, or the interpreter's.
std::string torch_to_import(const std::string& requester, const base::Strings& import_path);

}  // namespace torchguard::installs
