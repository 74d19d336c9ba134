// Fixes that are a command for the environment's own installer. None replaces the user's torch, or a
// vendor's build with an index's. Where no command is safe, the fix says in words what to do.
#pragma once

#include "tool/diagnose/fixes/change.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// If torch does not need `package`, but needs another wheel that owns some of the same files, that wheel;
// otherwise null.
const installs::Package* conflicting_torch_dependency(Process& process, const installs::Package& package);

// Gives back the very build that is installed. `otherwise` is for a file of no known package.
Fix reinstall(Process& process, const installs::Package* package, const std::string& otherwise = "");

// The same for the package that has this damaged file.
Fix restore_file(Process& process, const std::string& file, const std::string& otherwise);

// For a file that was built for another system or Python: the installer picks the wheel that fits.
Fix refit(Process& process, const std::string& file, const std::string& otherwise);

// Installs these beside `neighbour`. What they need in turn could replace other things, so it is left out
// unless asked for.
Fix install_beside(Process& process, const installs::Package& neighbour, const Requirements& requirements,
                   bool with_dependencies = false);

// Brings packages to releases that are wanted, and that their other users allow, beside `neighbour`.
struct ReleaseChange {
  std::optional<Fix> fix;                        // none if one of `others` must stay
  std::vector<const installs::Package*> others;  // that rule those releases out, and so move with them
};
ReleaseChange change_releases(Process& process, const installs::Package& neighbour, Requirements wanted);

// The newest release of a wheel from PyPI that the installed torch and its other users allow. One that pins
// it moves with it.
std::optional<Fix> upgrade(Process& process, const installs::Package* package);

}  // namespace torchguard::tool
