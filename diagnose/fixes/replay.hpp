// Tries a change of environment on the loader model: would the logged process get through its load?
// No code runs. A fix that fails here is not offered.
#pragma once

#include "diagnose/evidence/evidence.hpp"

namespace torchguard::diagnose {

// The call of the pseudo-load that stands for a program's start.
inline constexpr const char* kStartCall = "exec";

struct Obstacles {
  base::Strings missing;  // libraries that are not found
  bool others = false;    // a bad file, a missing version or an undefined symbol

  bool none() const { return missing.empty() && !others; }
};

// Replays the program's start and its successful loads up to `load`, then `load` itself.
Obstacles replay(Evidence& evidence, const trace::Load& load, const trace::Fix& fix);

// Those of `fixes` that get the load through, at most two.
std::vector<trace::Fix> that_work(Evidence& evidence, const trace::Load& load, std::vector<trace::Fix> fixes);

}  // namespace torchguard::diagnose
