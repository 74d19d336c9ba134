// Which Python package brought a library in. To the loader that is always the interpreter or ctypes.
#pragma once

#include "tool/process/process.hpp"

namespace torchguard::tool {

struct Importer {
  Strings chain;        // the libraries in between, nearest first
  std::string package;  // with its version; "" if that is not known
  bool by_ctypes = false;

  // "torch 2.8.0, through ctypes"; "" if no Python code opened it.
  std::string text() const;
};

// `path` was asked for by the first of `askers`, that by the next, and so on up to the program. For a library
// that ctypes or cffi opened, the package is inferred from the text of the installed code.
Importer importer_of(Process& process, const std::string& path, const Strings& askers);

// The paths of the object that needed or opened this one, of the one that needed that, and so on.
Strings askers_of(const trace::Log& log, const trace::Object& object);

}  // namespace torchguard::tool
