// Judges a whole environment from its files. docs/scan.md has the rules.
//
//   survey         simulates the load of each native file
//   usage          says how a package uses a file that fails, which decides the severity
//   failures       diagnoses those files
//   review         checks the loads that work
//   tls_forecast   simulates all packages in one process
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/scan/survey.hpp"

namespace torchguard::tool {

struct JudgedFile {
  std::string path;
  std::string package;
  FileRole role{};
  LoadStatus verdict{};
  TORCHGUARD_FIELDS(path, package, role, verdict)
};

struct Scanned {
  Faults faults;
  std::vector<JudgedFile> files;
  Strings packages;
  Strings unknown;  // names that were asked for and are not installed
};

// Of the packages with these names, or of all. `exception` ended a run in this world.
Scanned scan(
    const World& world, const policy::Policy& policy, const Strings& names,
    const Survey::OnProgress& progress = [](size_t, size_t, const std::string&) {},
    const std::string& exception = "");

// Whether an install may fix one of the errors.
bool is_for_repair(const Faults& faults);

// The packages of which some file loads in the first scan and not in the second, each with one such file.
std::map<std::string, std::string> made_worse(const Scanned& before, const Scanned& after);

}  // namespace torchguard::tool
