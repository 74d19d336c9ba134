// How a search went, in the terms that logs store.
#pragma once

#include "base/enums.hpp"

namespace torchguard::loader {

// What led to a file.
enum class Step {
  none,
  startup,
  path,
  rpath,
  ld_library_path,
  runpath,
  cache,
  default_directory,
  policy,
  loaded
};
TORCHGUARD_NAMES(Step, "", "startup", "path", "rpath", "ld_library_path", "runpath", "cache", "default",
                 "policy", "loaded")

// How the loader treats one candidate.
enum class Verdict {
  none,
  usable,
  truncated,  // accepted, and then the process dies of SIGBUS
  // The search goes on:
  absent,
  dangling,
  unreadable,
  wrong_class,
  wrong_machine,
  forbidden,  // by the caller's filter
  // The rest of this directory list is dropped:
  cannot_open,
  // The load fails:
  not_elf,
  unloadable,
};
TORCHGUARD_NAMES(Verdict, "", "usable", "truncated", "absent", "dangling", "unreadable", "wrong-class",
                 "wrong-machine", "forbidden", "cannot-open", "not-elf", "unloadable")

}  // namespace torchguard::loader
