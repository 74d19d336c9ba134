// Judges programs as they would start, and libraries as a program would open them. No Python is needed.
//
// A library that one of the programs links is judged as part of that start. Any other is a plug-in, whose
// host is not known:
//
//   the plug-in                                       verdict
//   loads into one of the programs, or by itself      fine
//   lacks symbols that no stale file explains         note: its host may define them
//   lacks only optional libraries                     note, as in a package
//   lacks only libraries that are among the targets   warning: its host may load those first
//   fails in any other way                            error
//
// Whatever lacks only a driver's library gets a note, since an image has none while it is built.
#pragma once

#include "tool/scan/scan.hpp"
#include "tool/scan/targets.hpp"

namespace torchguard::tool {

struct JudgedProgram {
  std::string path;
  std::string arch;
  std::string glibc;
  LoadStatus verdict{};
  TORCHGUARD_FIELDS(path, arch, glibc, verdict)
};

struct ScannedPrograms {
  Faults faults;  // the `package` of each is the target that it stops
  std::vector<JudgedProgram> programs;
  std::vector<JudgedFile> libraries;
};

ScannedPrograms scan_programs(const Targets& targets, const policy::Policy& policy);

}  // namespace torchguard::tool
