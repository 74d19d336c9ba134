// The variables that the catalogue knows to get round a fault.
#pragma once

#include "tool/diagnose/fault.hpp"

namespace torchguard::tool {

// Those that bear on a finding and are not set yet.
Fixes switches_for(const Fault& fault, const trace::Log& log);
// The same for the text of an exception.
Fixes switches_for(const std::string& exception, const trace::ProcessRecord& process);

// Whether a fix switches off a device that the program with this text uses.
bool takes_away_a_device(const Fix& fix, const std::string& program);

}  // namespace torchguard::tool
