// A copy of a project's manifests and lock, for its own tool to change. Nothing is synced.
#pragma once

#include "tool/fix_search/plan.hpp"
#include "tool/staging/staging_copy.hpp"

namespace torchguard::tool {

class ProjectCopy {
 public:
  // With the edits that earlier steps have made to it.
  ProjectCopy(const Project& project, const PlanSteps& earlier, const World& real, StagingCopy& staging);

  LockedPackages locked() const { return read_lock(copy_); }

  // Has the lock take these releases. A manifest changes only where it would not allow one, or where it needs
  // one that nothing else asks for. Throws Rejected and InstallerFailed.
  void pin(const std::vector<installs::PackageId>& releases);

  // The edits that make the project's own files what the copy's are.
  Edits edits() const;

  // Runs the project's tool in the copy.
  void run(const Strings& arguments, const base::Environment& more = {}) const;
  // The scratch directory that comes before the project's own path in the copy.
  const std::string& top() const { return top_; }

 private:
  using Texts = std::map<std::string, std::string>;

  void copy_directory(const std::string& directory, const Strings& wanted) const;
  Texts manifest_texts() const;
  void restore(const Texts& texts) const;
  void pin_declarations(const installs::PackageId& release, bool only_where_needed) const;
  void relock() const;
  void declare(const Strings& requirements) const;
  void declare_or_relock(const Strings& requirements) const;
  bool relock_if_possible() const;
  bool holds(const std::vector<installs::PackageId>& releases) const;

  const World& real_;
  const StagingCopy& staging_;
  std::string top_;
  Project project_;
  Project copy_;
};

}  // namespace torchguard::tool
