// `torchguard repair`, and `scan --with`, which also works on a staging copy.
#pragma once

#include "tool/fix_search/target.hpp"
#include "tool/scan/environments.hpp"

namespace torchguard::tool {

struct RepairOptions : TargetOptions {
  std::string format;
  Strings allowed;  // packages
  bool yes = false;
  bool dry_run = false;
  bool undo = false;
};

// Returns the exit status.
int repair(const RepairOptions& options);

struct ScanWithOptions : ScanOptions {
  Strings wheels;
  Strings devices;
  Strings drivers;
};

// As scan_environments(), and with wheels as if those were installed. Whether it passes.
bool scan_with_wheels(const ScanWithOptions& options);

}  // namespace torchguard::tool
