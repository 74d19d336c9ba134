// What `check` and `scan` have in common as a CI gate.
#pragma once

#include "trace/records.hpp"

namespace torchguard::cli {

inline bool fails_the_gate(const trace::Finding& finding, bool strict) {
  return strict ? !finding.is_note() : finding.is_error();
}

// One test case: a process, a package, or a log that is missing or unreadable.
struct Judged {
  std::string name;
  std::vector<trace::Finding> findings;  // the gravest first
  std::string problem;
  bool fails = false;
};

std::string junit(const std::vector<Judged>& cases);

}  // namespace torchguard::cli
