// Versions and version constraints as conda reads them. They are not PEP 440's: any letters are allowed, and
// rank below a number, so 1.1.1l comes before 1.1.1 and 9c before 9.
#pragma once

#include <optional>
#include <string_view>

namespace torchguard::installs {

// Whether a version meets a constraint such as ">=1.1.1l,<1.1.2a|3.6*". Nothing if either cannot be read.
std::optional<bool> meets_conda_constraint(std::string_view version, std::string_view constraint);

}  // namespace torchguard::installs
