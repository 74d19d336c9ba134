// Any other failure: glibc's own text, and who needed what.
#include "diagnose/faults/kinds.hpp"
#include "diagnose/fixes/variables.hpp"

namespace torchguard::diagnose {

trace::Finding load_failed(const FailedLoad& failure) {
  const std::string& message = failure.load.outcome().english_error();
  trace::Finding finding = failure.finding("load-failed", failure.blamed(), message, failure.blamed());
  if (base::contains(message, "Too many open files")) {
    finding.fixes.push_back(
        advice("close descriptors that the program leaks, or raise the limit: ulimit -n \"$(ulimit -Hn)\""));
  }
  return finding;
}

}  // namespace torchguard::diagnose
