// The environment that is scanned: an interpreter, and what it would import.
#pragma once

#include "tool/process/paper_process.hpp"
#include "installs/interpreter.hpp"

namespace torchguard::scan {

struct Target {
  // `python` must have no objection.
  Target(const std::string& python, const base::Environment& environment);

  // Why this file cannot be scanned as an interpreter, or "". It completes "the file ...".
  static std::string objection_to(const std::string& python);

  std::shared_ptr<diagnose::ImaginedProgram> program;
  installs::Interpreter interpreter;
  base::Strings import_path;
  std::string standard_modules;  // lib-dynload, if there is one
  std::string abi_tag;           // "cpython-311"
  installs::TorchBuild torch;
  base::Strings torch_files;  // real paths

  const trace::Process& process() const { return program->process; }
  bool is_torch_file(const std::string& path) const;
};

// One interpreter for each environment of the present base::Root.
base::Strings interpreters_in_root(const base::Environment& environment);

}  // namespace torchguard::scan
