// Applies the policy to one resolution: is a rule broken, and which copy should be loaded instead?
#pragma once

#include "policy/rulebook.hpp"
#include "shim/observe/loaded_objects.hpp"

namespace torchguard::shim {

struct Ruling {
  std::optional<policy::Breach> breach;
  std::string found;            // the copy that the search leads to; empty when there is none
  std::string chosen;           // the allowed copy; empty when there is none
  bool already_loaded = false;  // too late to redirect
  bool rule_unusable = false;
  std::string distrusted;  // a line about a copy that the policy was not trusted to supply
};

// Lives for one load.
class Judge {
 public:
  // `bundled` remembers, across loads, the copies that were left to the package that bundles them.
  Judge(const policy::Policy& policy, const policy::Variables& variables, LoadedObjects& objects,
        std::set<base::FileId>& bundled);

  Ruling rule_on(const loader::Resolution& resolution, const loader::Prediction& load);

 private:
  struct Case;

  Ruling apply(const Case& c, bool presets_only);
  const policy::Rule* binding_source(const Case& c, bool presets_only);
  bool is_bundled(const Case& c, const policy::Rule& rule);
  bool would_fail(const Case& c, const policy::Rule& rule, const policy::Copy& good);
  bool would_mix(const Case& c, const policy::Rule& rule, const policy::Copy& good);
  std::string alternative(const Case& c, const policy::Rule* source, bool by_file, std::string& objection);

  const policy::Policy& policy_;
  policy::Variables variables_;
  LoadedObjects& objects_;
  std::set<base::FileId>& bundled_;
  policy::Rulebook book_;
};

}  // namespace torchguard::shim
