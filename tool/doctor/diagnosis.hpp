// What `doctor` found, as JSON and as text.
#pragma once

#include "tool/doctor/save.hpp"

namespace torchguard::cli {

struct Diagnosis {
  bool healthy = false;
  std::string python;
  std::vector<ImportResult> imports;
  std::vector<trace::Finding> findings;
  base::Strings cure;  // the fixes that together made it work
  size_t libraries = 0;
  base::Strings command;
  std::string ending;
  std::string enabled;  // "no", "yes" or "yes, but ..."
  base::Strings notes;
  std::optional<Saving> saving;
  TORCHGUARD_FIELDS(healthy, python, imports, findings, cure, libraries, command, ending, enabled, notes,
                    saving)
};

Diagnosis diagnosis_of(const TrialSetup& setup, const Trial& first, const FixTrials& trials);

void print_diagnosis(const Diagnosis& diagnosis, const Trial& first, const Cure& cure);

}  // namespace torchguard::cli
