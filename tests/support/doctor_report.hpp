// What `doctor` says of a program that really fails.
#pragma once

#include "tests/support/sandbox.hpp"

namespace torchguard::test {

// `options` come before the command. A failure is recorded if the program works without the guard.
json doctor_report(Sandbox& box, const Strings& program, Strings options = {});

}  // namespace torchguard::test
