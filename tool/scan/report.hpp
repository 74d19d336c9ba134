// What `scan` shows, whatever the format.
#pragma once

#include "tool/scan/scan.hpp"

namespace torchguard::cli {

struct ScannedEnvironment {
  std::string python;
  std::string version;
  std::string arch;
  std::string glibc;
  std::string torch;
  std::string policy;
  TORCHGUARD_FIELDS(python, version, arch, glibc, torch, policy)
};

struct ScanReport {
  bool passed = true;
  std::string root;
  std::vector<ScannedEnvironment> environments;
  std::vector<scan::Finding> findings;  // by package; the packages with the gravest first
  base::Strings packages;
  std::vector<scan::JudgedFile> files;
  TORCHGUARD_FIELDS(passed, root, environments, findings, packages, files)

  // Puts the findings in order, and says whether they pass.
  void conclude(bool strict);
};

void print_scan(const ScanReport& report, bool with_notes);
std::string scan_as_junit(const ScanReport& report, bool strict);
std::string scan_as_markdown(const ScanReport& report);
std::string scan_as_html(const ScanReport& report);

}  // namespace torchguard::cli
