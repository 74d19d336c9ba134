// Any other failure: glibc's own text, and who needed what.
#include "tool/diagnose/fault_builders.hpp"

namespace torchguard::tool {

MaybeFault load_failed(const FailedLoad& failure) {
  Fault fault =
      fault_of(failure, Code::load_failed, failure.blamed(), failure.error.message(), failure.blamed());
  if (failure.error.is_out_of_descriptors()) {
    fault.fixes.push_back(
        advice("close descriptors that the program leaks, or raise the limit: ulimit -n \"$(ulimit -Hn)\""));
  }
  return fault;
}

}  // namespace torchguard::tool
