// Fixes for a package that does not fit the installed torch. Those that change torch come last.
#pragma once

#include "tool/diagnose/fixes/change.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// What is known of the direction in which it is wrong.
enum class Age { may_be_too_old, too_new, for_another_device };

// The command comes first, if there is one. `package` may be null.
Fixes fit_to_torch(Process& process, const installs::Package* package, const std::string& file,
                   Age age = Age::may_be_too_old);

// What a package asks of torch's version, if the installed one is not that; otherwise "".
std::string unmet_torch_requirement(Process& process, const installs::Package* package);

}  // namespace torchguard::tool
