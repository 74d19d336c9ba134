// When a failed load is worth printing. Healthy programs probe for libraries all the time, so this
// depends on what failed and who asked; the cause is for the tool to find.
#pragma once

#include "loader/error_text.hpp"
#include "shim/enforce/enforcer.hpp"

namespace torchguard::shim {

trace::Print when_to_print(const trace::Open& open, const Plan& plan, const loader::LoadError& error,
                           const Host& host);

}  // namespace torchguard::shim
