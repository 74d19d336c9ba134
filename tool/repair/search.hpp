// Finds a plan: for each thing that fails, it cures one fault after another in a rehearsal, until that works.
//
// For a fault it tries, in this order:
//   1. the cures of its finding: a setting, or the releases that metadata or the catalogue names
//   2. the other releases of its packages, newest first
//   3. the torch that its package asks for
//   4. a change of a package that is not at fault, or a switch that only gets round it
#pragma once

#include <memory>
#include "tool/launch/terminal.hpp"
#include "tool/repair/candidate.hpp"

namespace torchguard::tool {

class Search {
 public:
  Search(const World& real, const policy::Policy& policy) : real_(real), policy_(policy) {}

  // Adds the steps that make it work. Returns false if it worked without any.
  bool treat(const TrialSetup& target);

  // With the steps so far.
  Scanned scan(const Strings& names) const;

  // Its wheels are gone when the search is.
  Plan& plan() { return plan_; }
  void clear_progress() { progress_.show(""); }

 private:
  // What is being cured, and how it fails now.
  struct Patient {
    const TrialSetup& target;
    Trial trial;
    Fault fault{};
  };
  enum class Outcome { adopted, rejected, exhausted };

  Trial run(const TrialSetup& target, const Cure& more = {});
  bool cure(Patient& patient);
  bool try_setting(Patient& patient, const Cure& cure);
  Outcome try_install(Patient& patient, const Cure& cure, std::string& version);
  bool try_releases(Patient& patient, const installs::Package& package);
  bool try_torch(Patient& patient, const installs::Package& package);
  std::optional<Install> install_of(const installs::Package& package, const std::string& releases);
  std::string site_for(const Install& install) const;
  Rehearsal& rehearsal();
  void show(const std::string& text);

  const World& real_;
  const policy::Policy& policy_;
  Plan plan_;
  std::optional<Rehearsal> rehearsal_;
  std::vector<Snapshot> adopted_;
  std::optional<Scanned> scanned_;  // the rehearsal, with what has been adopted
  Strings tried_;                   // for the present fault
  uint64_t fetched_bytes_ = 0;
  ProgressLine progress_;
};

}  // namespace torchguard::tool
