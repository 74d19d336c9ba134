// Applies the policy to one request for a library: is a rule broken, and which copy should be loaded?
// The shim asks before a load and `check` asks after it, so the two cannot disagree.
//
// First, does a `from` bind? Only the highest-ranked matching rule that has one is asked.
//
//   its `when`     binds
//   always         unless the copy is another package's own bundle, and the rule allows those
//   missing        if the search finds no copy
//   unloadable     if the copy found lacks something that this load, torch or the `from` copies need
//   incompatible   as unloadable, or if it would be mixed with a `from` copy of a sibling
//
// A preset is more modest than a rule of the file. It binds only for a library that its directories
// hold, leaves a dlopen by path alone, and does not answer a probe.
//
// Until torch is loaded, ${TORCH} is a guess. A `from` that rests on a guess does not bind against a copy
// that is plausibly right: one of another real torch, or one that the requester's own paths lead to.
//
// Then, is a rule broken?
//
//   the copy found                        ruling
//   is below a `never`                    broken; but a `from` of the file outranks a preset's `never`
//   is not from the `from` that binds     broken
//   is none, and there is one to supply   broken
//   is none, and there is none to supply  fine: the load fails by itself, as probes do
//
// The copy to load instead is the next allowed one in the search, or else one from `from`. If a policy
// that was only found is not trusted to supply it, the presets decide alone. They too supply no file that
// others can write, unless it lies beside the torch that the process runs anyway.
#pragma once

#include <set>

#include "loader/prediction.hpp"
#include "policy/rulebook.hpp"

namespace torchguard::policy {

struct Ruling {
  std::optional<Breach> breach;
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
  Judge(const Policy& policy, const Variables& variables, Files& files, const loader::Namespace& loaded,
        std::set<base::FileId>& bundled)
      : policy_(policy),
        variables_(variables),
        files_(files),
        loaded_(loaded),
        bundled_(bundled),
        book_(policy, variables, files) {}

  // `resolution` is one of `load`, or with an empty `load`, describes an object that is already there.
  Ruling rule_on(const loader::Resolution& resolution, const loader::Prediction& load);

 private:
  struct Case;

  Copy copy_of(const loader::Object& object);
  Ruling apply(const Case& c, bool presets_only);
  loader::Step step_to_copy(const Case& c);
  const Rule* binding_source(const Case& c, bool presets_only);
  bool is_bundled(const Case& c, const Rule& rule);
  bool outweighs_the_guess(const Rule& rule, const std::string& path, loader::Step step);
  std::string preset_objection(const std::string& path);
  bool would_fail(const Case& c, const Rule& rule, const Copy& good);
  bool would_mix(const Case& c, const Rule& rule, const Copy& good);
  std::string alternative(const Case& c, const Rule* source, bool by_file, std::string& objection);

  const Policy& policy_;
  Variables variables_;
  Files& files_;
  const loader::Namespace& loaded_;
  std::set<base::FileId>& bundled_;
  Rulebook book_;
};

}  // namespace torchguard::policy
