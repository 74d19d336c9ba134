// The variables that the catalogue knows to get round a fault.
#pragma once

#include "trace/records.hpp"

namespace torchguard::diagnose {

// Those that bear on a finding and are not set yet.
std::vector<trace::Fix> switches_for(const trace::Finding& finding, const trace::Process& process);
// The same for the text of an exception.
std::vector<trace::Fix> switches_for(const std::string& exception, const trace::Process& process);

}  // namespace torchguard::diagnose
