// What usually cures a missing library of a well-known name.
#pragma once

#include "diagnose/evidence/evidence.hpp"

namespace torchguard::diagnose {

struct Remedy {
  std::string remark;
  std::string fix;
  bool installs_wheel = false;
};

// For a library of torch's GPU builds that the installed torch lacks. Nothing else that is missing matters
// then.
std::optional<Remedy> other_torch_remedy(const trace::Log& log, const std::string& name);

// `copy` is a fitting file that was found off the search path, or "".
Remedy usual_remedy(Evidence& evidence, const std::string& name, const std::string& copy);

}  // namespace torchguard::diagnose
