// One guarded try at importing modules in a child interpreter.
#pragma once

#include "cli/command.hpp"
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

// The user's situation, with the fixes that are being tried.
struct TrialSetup {
  std::string python;
  int timeout = 0;
  base::Environment environment;
  base::Strings modules;
  bool elsewhere = false;  // in an empty working directory

  TrialSetup with(const trace::Fix& fix) const;
};

struct Trial {
  bool ok = false;
  std::vector<ImportResult> imports;
  std::vector<Shadow> shadows;
  std::string python;
  std::string python_version;
  std::string other_python;  // a compiled module of the failed package that this Python would not look at
  std::vector<trace::Finding> findings;
  size_t libraries = 0;

  // The last line of what went wrong.
  std::string last_error() const;
};

Trial try_import(const TrialSetup& setup, bool show_progress);

}  // namespace torchguard::cli
