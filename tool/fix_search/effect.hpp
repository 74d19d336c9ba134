// What a fix did, by the trials before and after it.
#pragma once

#include "tool/fix_search/trial.hpp"

namespace torchguard::tool {

struct Effect {
  enum class Kind {
    none,     // the fault is still there
    fixed,    // it is gone, and the run works
    further,  // it is gone, and the run still fails
  };

  Kind kind = Kind::none;
  std::string next_error;  // if the run now fails in another way
  Faults uncovered;        // new ones that may be why
};

Effect effect_on(const Fault& fault, const Trial& before, const Trial& after);

// Whether a fault that came up in a trial may be the fix's own doing, and so not the user's.
bool may_be_caused_by(const Fault& fault, const Fix& fix);

}  // namespace torchguard::tool
