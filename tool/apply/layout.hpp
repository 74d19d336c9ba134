// What an interpreter says of itself when it is run.
#pragma once

#include "base/text.hpp"

namespace torchguard::cli {

struct Layout {
  std::string executable;
  std::string prefix;
  std::string user_site;  // "" if it does not use one; it need not exist
  base::Strings sites;    // its own, in the order in which it reads them
};

// `python` is as for --python. Throws BadInput.
Layout ask_layout(const std::string& python);

// The interpreter itself, where `python` is a script that starts it, as with pyenv.
std::string interpreter_behind(const std::string& python);

// By its name. A link to a Python that is gone counts, since it still tells where the environment is.
bool is_python_program(const std::string& path);

struct PythonOutput {
  bool ok = false;
  std::string text;  // standard output and error
};

enum class Start {
  as_here,       // in this directory, and with the policy that the variables name
  as_a_service,  // in "/", and with no variable of the guard
  unguarded,     // the same, and past the hook
};

// Runs `python -c`, with no shim in LD_PRELOAD.
PythonOutput run_python(const std::string& executable, const base::Strings& source_and_arguments,
                        Start start);

}  // namespace torchguard::cli
