// A process's place in a job. torchrun sets the variables before the start; Ray Train and
// torch.multiprocessing set them from Python, in mid-run.
#pragma once

#include "trace/records.hpp"

namespace torchguard::shim {

// The value of a launcher's variable, if it is a number from 0 up.
std::optional<int> count_in(std::string_view text);

class RankWatch {
 public:
  explicit RankWatch(const base::Environment& at_start);

  // The ranks that have been set or changed since the last call.
  std::vector<trace::Rank> news();

 private:
  void take(std::string_view name, std::string_view value);

  base::Environment values_;
  std::vector<const char*> seen_;  // by place in `environ`
  bool changed_ = false;
};

}  // namespace torchguard::shim
