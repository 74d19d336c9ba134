// A simulated process: what the loader would do at its start and at each dlopen and dlclose, worked out
// from files. No code runs.
//
// A load has the loader's three stages: map the files, check symbol versions, and relocate. The loader
// stops at its first failure. Here the rest of that stage is done too, so the first failure is the
// loader's and the others are what it would meet next.
#pragma once

#include "loader/error_text.hpp"
#include "loader/static_tls.hpp"

namespace torchguard::loader {

using Failures = std::vector<LoadError>;

class Simulation {
 public:
  // A load that is known to work need not have its symbols checked, which is most of the cost.
  enum class Checks { all, static_tls, none };

  struct Load {
    Prediction prediction;
    Failures failures;
    std::vector<TlsClaim> tls_claims{};

    const ObjectPtr& root() const { return prediction.front().object; }
  };

  Simulation(Search& search, LibraryFiles& files, const TlsLimits& limits)
      : search_(search), files_(files), tls_(limits) {}

  // The program is the root. Like the loader, this skips a preload that it cannot use.
  Prediction predict_start(const std::string& loader_path, base::Strings preloads,
                           const Pins& pins = {}) const;
  Load start(Prediction prediction, Checks checks = Checks::all);

  // A null `caller` is the program.
  Prediction predict_open(const std::string& name, const ObjectPtr& caller = nullptr,
                          const Pins& pins = {}) const;
  // A load that fails leaves the process as it was.
  Load open(Prediction prediction, int flags, Checks checks = Checks::all);
  // The same without the libraries that were not found, to see what lies behind those failures.
  // The root must have been found.
  Load open_the_rest(Prediction prediction, int flags, Checks checks);
  void close(const ObjectPtr& root);

  // The functions that `user` left to bind lazily, and whose first call would now end the process.
  Failures failing_calls(const ObjectPtr& user);
  // What these need that neither they nor their dependencies define.
  Failures reliance_on_others(const std::vector<ObjectPtr>& users);
  // Where a reference from `user` would lead now, or null.
  ObjectPtr provider(const Object& user, const SymbolName& name);

  const Namespace& space() const { return space_; }
  const TlsArea& tls() const { return tls_; }

 private:
  enum class Imports { data, calls, all };
  struct State {
    int opens = 0;
    bool stays = false;
    bool lazy = false;
    std::shared_ptr<const std::vector<ObjectPtr>> scope;  // as it was when the object was relocated
  };

  void relocate(Load& load, int flags, Checks checks);
  Failures mapping_failures(const Prediction& prediction, bool at_start) const;
  Failures linking_failures(const Prediction& prediction, const std::vector<ObjectPtr>& scope, bool lazy);
  Failures unresolved(const Object& user, const std::vector<ObjectPtr>& scope, Imports which);
  bool is_bound_to(const Object& user, const ObjectPtr& definer);
  bool owns_unique_symbol(const ObjectPtr& object);
  void unload(const std::vector<ObjectPtr>& objects);

  Search& search_;
  LibraryFiles& files_;
  Namespace space_;
  TlsArea tls_;
  std::unordered_map<const Object*, State> states_;
};

}  // namespace torchguard::loader
