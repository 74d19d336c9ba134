// What `doctor` found.
#pragma once

#include "tool/doctor/save.hpp"
#include "tool/report/report.hpp"

namespace torchguard::tool {

struct Diagnosis {
  bool healthy = false;
  std::string python;
  std::vector<ImportResult> imports;
  std::vector<Reported> findings;
  Strings cure;  // the fixes that together made it work
  size_t libraries = 0;
  Strings command;
  std::string ending;
  std::string enabled;  // "no", "yes" or "yes, but ..."
  Strings notes;
  std::optional<Saving> saving;
  TORCHGUARD_FIELDS(healthy, python, imports, findings, cure, libraries, command, ending, enabled, notes,
                    saving)
};

Diagnosis diagnosis_of(const TrialSetup& setup, const Trial& first, const CureTrials& trials);

Report report_of(const Diagnosis& diagnosis, const Trial& first, const CureTrials& trials);

}  // namespace torchguard::tool
