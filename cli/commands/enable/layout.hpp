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

struct PythonOutput {
  bool ok = false;
  std::string text;  // standard output and error
};

// Runs Python source as a service would: in "/", without the variables of the guard or PYTHONPATH.
enum class Hook { skipped, used };
PythonOutput run_python(const std::string& executable, const base::Strings& source_and_arguments, Hook hook);

}  // namespace torchguard::cli
