// One imagined process of the target's interpreter.
//
// Python code often prepares a load: torch opens the CUDA wheels' libraries with ctypes when its RPATH does
// not lead to them, and an extension of pyarrow counts on `import pyarrow`. The files that a package is taken
// to load in this way are its helpers.
#pragma once

#include "tool/world/python_source.hpp"

namespace torchguard::scan {

// One dlopen.
struct Step {
  std::string path;
  int flags = 0;
};
using Steps = std::vector<Step>;

using Load = diagnose::ImaginedRun::Load;
using Checks = diagnose::ImaginedRun::Checks;
// The file that would be loaded ahead to prevent this failure, or null.
using FindHelper = std::function<const NativeFile*(const loader::LoadError&)>;

class Process {
 public:
  // `first` are taken to have worked, so that one fault of torch does not hide those of its users.
  Process(const Target& target, const Steps& first);

  // Each leaves a failure as the last load of the log, until the next is tried.
  Load open(const NativeFile& file, int flags);
  Load open_with_helpers(const NativeFile& file, int flags, const FindHelper& find_helper);
  Load open_the_rest(const Step& step, Checks checks);

  // Those that worked.
  const Steps& steps() const { return steps_; }
  const trace::Log& log() { return run_.log(); }
  const loader::Simulation& simulation() const { return run_.simulation(); }

 private:
  void prepare(const std::string& path);
  loader::ObjectPtr opener_of(const NativeFile& file) const;

  const Target& target_;
  diagnose::ImaginedRun run_;
  Steps steps_;
  std::set<const NativeFile*> helpers_;
};

}  // namespace torchguard::scan
