// Reads what a program printed or reported, for the facts that no log has.
#pragma once

#include "tool/common/basics.hpp"
#include "tool/launch/tracer.hpp"
#include "trace/json.hpp"

namespace torchguard::tool {

// What probe.py reported of one import.
struct ImportResult {
  std::string module;
  bool ok = false;
  std::string version;
  std::string file;
  std::string error;  // the end of its traceback
  Strings warnings;
  TORCHGUARD_FIELDS(module, ok, version, file, error, warnings)
  std::string traceback;
};

std::vector<ImportResult> read_imports(const std::string& path);

// What probe.py reported of the accelerator.
struct DeviceResult {
  std::string name;
  std::string driver;
  bool works = false;
  TORCHGUARD_FIELDS(name, driver, works)
  int capability = 0;  // of an NVIDIA GPU
  int cuda = 0;        // of its driver: 12040 for 12.4
  std::string error;   // the end of its traceback
  std::string traceback;
};

// Nothing if it has none.
std::optional<DeviceResult> read_device(const std::string& path);

// The top-level packages that Python was importing, or could not find, at a traceback.
Strings packages_being_imported(const std::string& traceback, const Strings& import_path);

// The Python traceback that the output ends with, and those that led to it; "" if there is none.
std::string final_traceback(const std::string& output);

// The lines of its last exception, without the frames.
Strings exception_lines(const std::string& traceback);

// The programs that the loader said it would not start.
std::vector<FailedProcess> refused_programs(const std::string& output, const base::Environment& environment);

}  // namespace torchguard::tool
