// A copy of an environment to try installs in, made of links. Each path is that of the original, behind a
// scratch directory. The directories that hold libraries are real, so that $ORIGIN stays inside it, and so
// are those that are written to. It is no sandbox: an absolute path in a file still leads to the original.
#pragma once

#include <set>
#include "tool/apply/staged_wheel.hpp"
#include "tool/cure/trial.hpp"
#include "tool/launch/supervision.hpp"
#include "tool/scan/scan.hpp"

namespace torchguard::tool {

class Rehearsal {
 public:
  Rehearsal(const std::string& python, const policy::Policy& policy);

  // The same in the copy. A path that is not in the environment stays as it is.
  std::string into(const std::string& paths) const;
  TrialSetup into(TrialSetup setup) const;
  // And back, for any text.
  std::string out_of(const std::string& text) const;
  Fault out_of(Fault fault) const;

  // As the copy is now.
  World world() const;
  // Of the packages with these names, or of all, with the paths of the original.
  Scanned scan(const Strings& names = {}) const;

  // Begins a change that can be taken back. Paths are those of the copy.
  Snapshot prepare(const Footprint& footprint);
  // `site` is the original's.
  Snapshot put(const StagedWheel& wheel, const std::string& site);

  // A new directory that goes with the rehearsal.
  std::string new_directory();

 private:
  void add_library_directories(const std::string& directory);
  void mirror(const std::string& directory);
  void mirror_file(const std::string& path);
  void detach(const std::string& path);

  Scratch scratch_;
  std::string top_;
  std::string python_;
  const policy::Policy& policy_;
  Strings roots_;  // as they were named
  std::string prefix_;
  std::set<std::string> real_directories_;
  bool is_conda_ = false;
  bool links_hard_ = false;
  int directories_ = 0;
};

}  // namespace torchguard::tool
