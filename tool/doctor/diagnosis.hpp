// What `doctor` found.
#pragma once

#include "tool/doctor/doctor.hpp"
#include "tool/fix_search/plan.hpp"
#include "tool/report/report.hpp"

namespace torchguard::tool {

struct Saving {
  bool saved = false;
  std::string why_not;
  std::string file;
  std::string added;           // as TOML
  bool enabled = false;        // the guard was not enabled before
  Strings undo;                // steps, as shell commands where there are any
  bool must_be_named = false;  // it does not work if the file is only found
  TORCHGUARD_FIELDS(saved, why_not, file, added, enabled, undo, must_be_named)
};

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
  std::optional<DeviceResult> device;
  Strings stand_in;  // the modules that were imported in place of the command
  TORCHGUARD_FIELDS(healthy, python, imports, findings, cure, libraries, command, ending, enabled, notes,
                    saving, device, stand_in)
};

Diagnosis diagnosis_of(const FirstRun& first, const FixPlan& plan);

Report report_of(const Diagnosis& diagnosis, const DoctorOptions& options, const FirstRun& first,
                 const FixPlan& plan);

}  // namespace torchguard::tool
