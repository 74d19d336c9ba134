// What a package's Python code says of its native files. The code is read as text and never run, so each
// answer is a sign, not a proof. It is asked only about files that are in doubt.
#pragma once

#include "tool/world/inventory.hpp"

namespace torchguard::tool {

class PythonSource {
 public:
  // Whether code beside or above this module imports it outside any `try`, `if` or function.
  bool imports_outright(const NativeFile& module);
  bool imports_outright(const std::string& directory, const std::string& name);
  bool mentions(const std::string& directory, const std::string& word) {
    return base::contains(read(directory).text, word);
  }
  // Whether a chain of such imports leads to it from an __init__.py.
  bool is_imported_with_its_package(const NativeFile& module);
  // Whether the code near this file imports one of the package's directories, in any way.
  bool imports_from(const NativeFile& file, const NativePackage& other);
  // Whether the code near this file opens libraries by itself.
  bool loads_by_hand(const NativeFile& file);
  // Whether the package has the file's name in a string, in a directory whose code also has `word`.
  bool names(const NativeFile& file, std::string_view word = "");

 private:
  struct Directory {
    std::string text;                                                // of its .py files
    std::map<std::string, std::set<std::string>> imported_outright;  // by each file
    std::set<std::string> imported;
    Strings subdirectories;
  };

  const Directory& read(const std::string& directory);
  // The directories that hold the file, up to its site, and the other top directories of its package.
  static Strings near(const NativeFile& file);

  std::map<std::string, Directory> directories_;
};

}  // namespace torchguard::tool
