// What a guarded child left behind, completed with what only its parent can know: how it ended.
#pragma once

#include "tool/launch/child.hpp"
#include "trace/records.hpp"

namespace torchguard::cli {

struct FinishedRun {
  std::vector<trace::Finding> findings;
  std::vector<trace::Finding> unsaid;  // those of them that the child did not print itself
  base::Strings logs;
  size_t libraries = 0;
};

// What `doctor` knows besides.
struct Hindsight {
  std::string exception{};  // that ended the program
  bool has_trials = false;
};

// Appends the endings and the new findings to the logs, so that `explain` has them too.
FinishedRun examine(const ChildSpec& spec, const ChildExit& ending, base::Strings logs,
                    const Hindsight& known = {});

}  // namespace torchguard::cli
