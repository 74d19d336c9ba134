// What a guarded child left behind, completed with what only its parent can know: how it ended.
#pragma once

#include "cli/launch/child.hpp"

namespace torchguard::cli {

struct FinishedRun {
  std::vector<trace::Finding> findings;
  std::vector<trace::Finding> unsaid;  // those of them that the child did not print itself
  base::Strings logs;
  size_t libraries = 0;
};

// Appends the ending and the new findings to the logs, so that `explain` has them too.
FinishedRun examine(const ChildSpec& spec, const ChildExit& ending, base::Strings logs,
                    const std::string& exception = "");

}  // namespace torchguard::cli
