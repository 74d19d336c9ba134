// Which Python is meant. Every command asks here, so all of them mean the same one.
//
// A wrapper script, such as pyenv's, is run once with -I -S to learn which interpreter it starts. No code of
// a package runs then.
#pragma once

#include "installs/interpreter.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {

// The interpreter for a --python: an environment's directory, a program, or a wrapper. For "", it is the
// default. Throws BadInput.
std::string named_python(const std::string& name);

struct PythonChoice {
  std::string name;    // as a --python
  std::string reason;  // such as "the activated environment"
};
// A --python itself; or for "", TORCHGUARD_PYTHON, the activated environment, that of the project around the
// working directory, and at last python3.
PythonChoice choose_python(const std::string& name);

// Like named_python, but it returns "" in place of throwing.
std::string python_if_any(const std::string& name = "python3");

// The interpreter that a command runs, or "" if that is not known.
std::string python_of_command(const std::string& command);

// One interpreter for each environment of the present base::Root.
Strings interpreters_in_root();

// Its prefix and its sites. With no interpreter, the prefix is /usr.
installs::Interpreter interpreter_at(const std::string& python,
                                     const base::Environment& variables = environment());
inline std::string prefix_of(const std::string& python) { return interpreter_at(python).prefix; }

// Its lib-dynload, or "".
std::string standard_modules_of(const std::string& python);

// "3.11", or "3.13t" for a free-threaded one; "" if that is not known.
std::string abi_version_of(const std::string& python);

// Why its start cannot be simulated, or "". It completes "the file ...".
std::string objection_to_python(const std::string& python);

}  // namespace torchguard::tool
