// Holds the policy, and plans each load so that it keeps the rules.
#pragma once

#include "policy/discovery.hpp"
#include "policy/planner.hpp"
#include "policy/preload.hpp"
#include "shim/observe/host.hpp"

namespace torchguard::shim {

struct Plan : policy::Plan {
  std::vector<trace::Finding> notices;  // about the policy itself
  bool of_interest = false;             // it involves torch, or a library that a rule names
  bool in_torch = false;                // the root is a file of the torch package
};

class Enforcer {
 public:
  Enforcer(const Settings& settings, const Host& host, LoadedObjects& objects);

  // With none named or found from where the process started, one is looked for from where it is now. Returns
  // whether that changed the policy.
  bool find_policy();

  Plan plan(const std::string& name, const Mapped& caller, const loader::Namespace& space);

  // Adds the `scope` rules' decisions to the plan, which is empty for RTLD_NOLOAD. Returns the flags to use.
  int rescope(const std::string& name, int flags, const Mapped& caller, const loader::Namespace& space,
              Plan& plan);

  // Judges objects that are loaded without having been planned: at start, or behind the hooks' back.
  Plan review(const std::vector<Mapped*>& objects);

  // The same for all that the guard finds when it starts, with the redirects that the launcher made.
  Plan review_start(const std::vector<Mapped*>& objects);

  std::vector<trace::Finding> unmet_requirements() const;

  trace::PolicyInUse policy_record() const;
  const trace::Torch& torch() const { return torch_; }

 private:
  bool enforces() const;
  policy::Variables variables_for(const std::string& torch) const;
  std::string torch_for(const std::string& package, const std::string& requester);
  void note_torch(const std::string& directory, bool is_loaded);

  void note_policy_state(Plan& plan);

  const Settings& settings_;
  const Host& host_;
  LoadedObjects& objects_;
  std::optional<std::string> searched_from_;
  policy::Discovered discovered_;
  std::vector<policy::PreloadFile> preloads_;
  trace::Torch torch_;
  std::string torch_of_start_;
  std::set<base::FileId> bundled_;
  bool state_noted_ = false;
};

}  // namespace torchguard::shim
