// What probe.py reported of its imports.
#pragma once

#include "trace/records.hpp"

namespace torchguard::cli {

struct ImportResult {
  std::string module;
  bool ok = false;
  std::string version;
  std::string file;
  std::string error;
  base::Strings warnings;
  TORCHGUARD_FIELDS(module, ok, version, file, error, warnings)
};

struct Shadow {
  std::string module;
  std::string found;
  std::string installed;
};

struct ImportSteps {
  std::vector<ImportResult> imports;
  std::vector<Shadow> shadows;
  std::string python_version;
  std::string other_python;  // a compiled module of the failed package that this Python would not look at
};

ImportSteps read_steps(const std::string& path);

}  // namespace torchguard::cli
