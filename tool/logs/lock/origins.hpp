// Where each library of a process came from, in terms that hold at any prefix and on any host.
#pragma once

#include "tool/apply/portable_path.hpp"
#include "tool/logs/lock/lock_file.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// The directories that a policy has a variable for, the most particular first. `project` may be "".
std::vector<NamedRoot> named_roots(const trace::Log& log, const std::string& project);

// Whether the file is in one of the usual places for what torch and triton compile during a run.
bool is_generated_code(const std::string& path);

struct LibraryOrigin {
  LockedLibrary library;
  const trace::Object* object = nullptr;
  bool is_unknown = false;  // it may be a package's, and its environment is not here to tell
};

// The origins of the libraries that belong in a lock. `project` is the lock's directory. For an environment
// that is not here, `known` says which package has a library.
std::vector<LibraryOrigin> origins_in(Process& process, const std::string& project, const Lock& known = {});

}  // namespace torchguard::tool
