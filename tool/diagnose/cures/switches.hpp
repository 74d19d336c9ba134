// The variables that the catalogue knows to get round a fault.
#pragma once

#include "tool/diagnose/fault.hpp"

namespace torchguard::tool {

// Those that bear on a finding and are not set yet.
Cures switches_for(const Fault& fault, const trace::Process& process);
// The same for the text of an exception.
Cures switches_for(const std::string& exception, const trace::Process& process);

}  // namespace torchguard::tool
