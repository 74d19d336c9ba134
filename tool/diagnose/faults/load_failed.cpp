// Any other failure: glibc's own text, and who needed what.
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"

namespace torchguard::diagnose {

trace::Finding load_failed(const FailedLoad& failure) {
  trace::Finding finding =
      failure.finding(trace::Code::load_failed, failure.blamed(), failure.error.message(), failure.blamed());
  if (failure.error.is_out_of_descriptors()) {
    finding.fixes.push_back(
        advice("close descriptors that the program leaks, or raise the limit: ulimit -n \"$(ulimit -Hn)\""));
  }
  return finding;
}

}  // namespace torchguard::diagnose
