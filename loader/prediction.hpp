// What a dlopen would map, worked out by reading files.
#pragma once

#include "loader/search.hpp"

namespace torchguard::loader {

// The first request for a name within a load. Later requests for it get the same answer.
struct Resolution {
  std::string name;
  ObjectPtr requester;
  ObjectPtr object;    // null when the search fails
  bool fresh = false;  // this request maps the object
  Outcome search;      // empty when a loaded object answers to the name

  Step step() const { return search.winner ? search.winner->place.step : Step::loaded; }
};

// In the loader's breadth-first order, the root first. Where the loader would stop at a failure, the
// prediction goes on, so that it shows every missing library.
using Prediction = std::vector<Resolution>;

// Names to take from a given path instead of searching.
using Pins = std::map<std::string, std::string>;

Prediction predict(Search& search, const Namespace& loaded, const std::string& name, const ObjectPtr& caller,
                   const Pins& pins = {});

// The same for a program's start: its preloads, then its dependencies.
Prediction predict_startup(Search& search, const Namespace& loaded, const base::Strings& preloads,
                           const Pins& pins = {});

// Makes the predicted objects part of the namespace.
void commit(const Prediction& prediction, Namespace& loaded);

// The objects that a load maps, as the loader relocates them: each after its dependencies, and otherwise
// last mapped first.
std::vector<ObjectPtr> relocation_order(const Prediction& prediction);

}  // namespace torchguard::loader
