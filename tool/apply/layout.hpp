// What an interpreter says of itself when it is run.
#pragma once

#include "tool/common/basics.hpp"

namespace torchguard::tool {

struct PythonLayout {
  std::string executable;
  std::string prefix;
  std::string user_site;  // "" if it does not use one; it need not exist
  Strings sites;          // its own, in the order in which it reads them
};

// Throws BadInput.
PythonLayout ask_layout(const std::string& python);

struct PythonOutput {
  bool ok = false;
  std::string text;  // standard output and error
};

enum class PythonStart {
  as_here,       // in this directory, and with the policy that the variables name
  as_a_service,  // in "/", and with no variable of the guard
  unguarded,     // the same, and with the hook turned off
};

// Runs `python -c`, with no shim in LD_PRELOAD.
PythonOutput run_python(const std::string& executable, const Strings& source_and_arguments,
                        PythonStart start);

}  // namespace torchguard::tool
