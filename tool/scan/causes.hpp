// The findings of a scan, one for each cause however many files it stops.
#pragma once

#include "tool/world/inventory.hpp"

namespace torchguard::scan {

struct Finding : trace::Finding {
  std::string package;    // the one that has the culprit, or else the first that it stops
  base::Strings affects;  // the files that cannot load for it
  std::string text;       // as it is printed
  TORCHGUARD_FIELDS(code, severity, summary, culprit, details, fixes, stack, packages, package, affects, text)
};

class Causes {
 public:
  explicit Causes(const Inventory& inventory) : inventory_(inventory) {}

  // Returns the finding that stands for this cause: an earlier one, unless this is graver.
  Finding& add(trace::Finding finding, const std::string& package);
  // For a cause that the code and the culprit do not tell from others.
  Finding& add(trace::Finding finding, const std::string& package, const std::string& cause);
  // One note for each package and reason. `what` completes "FILES ...".
  void add_note(trace::Code code, const std::string& culprit, const NativeFile& file, const std::string& what,
                const std::string& reason);

  // Whether an error or a warning has this path or name as its culprit.
  bool blames(const std::string& path) const;
  const std::deque<Finding>& findings() const { return findings_; }

 private:
  std::string cause_of(const trace::Finding& finding) const;

  const Inventory& inventory_;
  std::deque<Finding> findings_;
  std::map<std::string, Finding*> by_cause_;
  std::set<std::string> culprits_;
};

// What must be installed to get a library: "CANN", "CUDA", or else the name itself.
std::string supplier_of(const std::string& name);

}  // namespace torchguard::scan
