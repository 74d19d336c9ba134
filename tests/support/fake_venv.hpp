// A real virtual environment whose packages are tiny libraries, with the metadata that pip would write.
#pragma once

#include "tests/support/sandbox.hpp"

namespace torchguard::test {

class FakeVenv : public Sandbox {
 public:
  FakeVenv();

  string python;

  // Records these files as they are now. Returns the dist-info directory.
  string installed(const string& name, const string& version, const Strings& files = {},
                   const Strings& requirements = {});
  // A torch that is installed as a wheel. `cuda` is such as "12.8", or "" for the CPU.
  string torch_wheel(const string& version, const string& cuda, const Strings& requirements = {});

  // A script that imports torch, if there is one, and then loads `library`.
  Strings loads(const string& library) const;
  // Shows the fault without the guard, and returns the guard's finding for it.
  json explained(const Strings& program, const string& unguarded, const string& code, const string& culprit);
};

// The first fix's command, without the program; "" if it is no command.
string first_command(const json& finding);

}  // namespace torchguard::test
