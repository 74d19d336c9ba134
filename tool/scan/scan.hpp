// Judges a whole environment from its files. docs/scan.md has the rules.
//
//   inventory      finds the native files and their packages
//   survey         loads them on paper
//   weigh          says which failures matter; `failures` has those diagnosed
//   review         judges the loads that work
//   records        compares the files with their wheels' records
//   tls_forecast   puts the packages into one process
//   causes         keeps one finding for each cause
#pragma once

#include "tool/scan/review.hpp"
#include "tool/scan/survey.hpp"

namespace torchguard::scan {

struct Request {
  base::Strings packages;  // all of them if empty
  const policy::Policy& policy;
  FindBreaches find_breaches;
  Survey::OnProgress progress;
};

struct JudgedFile {
  std::string path;
  std::string package;
  Role role{};
  Fate verdict{};
  TORCHGUARD_FIELDS(path, package, role, verdict)
};

struct Outcome {
  std::vector<Finding> findings;
  std::vector<JudgedFile> files;
  base::Strings packages;
  base::Strings unknown;  // names of the request that are not installed
};

Outcome scan(const Target& target, const Request& request);

}  // namespace torchguard::scan
