// An exception that ended a Python program, with the installed packages whose code it came through.
//
// No package is blamed for what the user's own code raises. So only the frames that were called from the
// innermost frame of the user's code count, and none at all if the last exception was raised in that code.
#pragma once

#include "tool/process/process.hpp"
#include "tool/process/traceback.hpp"

namespace torchguard::tool {

class FailedImport {
 public:
  struct PackageFrame {
    Traceback::PythonFrame frame;
    const installs::Package* package;
  };

  // From `process.death.exception`.
  explicit FailedImport(Process& process);

  Process& process;
  const World& world;
  std::string messages;
  std::vector<PackageFrame> steps;                 // innermost first
  std::vector<const installs::Package*> packages;  // those of the steps, once each
  std::string missing_module;                      // that Python did not find, whoever asked for it; or ""

  // Whether a package failed as it was imported, where no argument of the user's can be at fault. One that
  // the user is working on does not count.
  bool is_in_a_release() const;
  // Whether the failure is in that package's code, or its message or its line of source names the package.
  bool points_to(const installs::Package& package) const;
};

}  // namespace torchguard::tool
