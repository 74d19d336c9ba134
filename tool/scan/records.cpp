#include "tool/scan/records.hpp"

#include "base/paths.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/install_commands.hpp"
#include "tool/diagnose/cures/remedies.hpp"
#include "tool/scan/process.hpp"

namespace torchguard::scan {
namespace {

void report_lost_file(diagnose::Evidence& evidence, const installs::RecordedFile& record, Causes& causes) {
  const std::string name = base::base_name(record.path);
  trace::Finding finding{trace::Code::missing_library,
                         name.starts_with("lib") ? trace::Severity::warning : trace::Severity::error,
                         name + " of " + record.package->label() + " is gone", record.path};
  finding.details.push_back({"lost", record.path});
  finding.fixes.push_back(diagnose::reinstall(evidence, record.package));
  const std::string package = record.package->label();
  causes.add(std::move(finding), package, "lost " + package).affects.push_back(record.path);
}

void report_changed_file(diagnose::Evidence& evidence, const installs::RecordedFile& lost,
                         const NativeFile& file, Causes& causes) {
  const std::string package = lost.package->label();
  const installs::Package* winner = file.package->installed;
  const auto note = [&](const std::string& reason) {
    causes.add_note(trace::Code::overwritten_file, file.path, file, "has replaced that of " + package,
                    reason);
  };
  // Two builds of OpenCV own one module.
  if (file.role == Role::module && winner != lost.package) return note("either serves");
  if (winner != nullptr && winner == diagnose::torchs_rival_of(evidence, *lost.package))
    return note("torch needs this copy");
  causes
      .add(diagnose::completed(evidence, diagnose::overwritten_record(evidence, lost)), package,
           "changed " + package)
      .affects.push_back(file.path);
}

// A wheel whose libraries are only opened late, such as NVRTC's, is missed by no load.
void report_absent_wheels(diagnose::Evidence& evidence, const installs::Package& package, Causes& causes) {
  std::vector<installs::Need> absent = evidence.unmet_requirements(&package);
  std::erase_if(absent, [](const installs::Need& unmet) {
    return unmet.installed != nullptr ||
           std::ranges::none_of(installs::catalogue().families, [&](const auto& family) {
             return family.is_in_wheel(unmet.requirement.name);
           });
  });
  const auto tells_of_it = [&](const Finding& finding) {
    return !finding.is_note() && std::ranges::any_of(absent, [&](const installs::Need& unmet) {
      return installs::family_of(finding.culprit).is_in_wheel(unmet.requirement.name);
    });
  };
  if (absent.empty() || std::ranges::any_of(causes.findings(), tells_of_it)) return;
  const std::string& name = absent[0].requirement.name;
  trace::Finding finding{trace::Code::missing_library, trace::Severity::warning,
                         package.label() + " requires " + name + ", which is not installed", name};
  diagnose::add_absent_wheels(evidence, absent, finding);
  causes.add(std::move(finding), package.label());
}

}  // namespace

void report_records(const Target& target, const Inventory& inventory,
                    const std::function<bool(const installs::Package&)>& is_chosen, Causes& causes) {
  Process process(target, {});
  diagnose::Evidence evidence(process.log());
  for (const std::string& directory : target.import_path) {
    const installs::Site& site = installs::Site::at(directory);
    for (const auto& [real_path, record] : site.libraries()) {
      const std::string& home = record.package->home;
      const std::string path =
          base::is_within(real_path, home) ? directory + real_path.substr(home.size()) : real_path;
      if (!record.package->is_wheel() || !is_chosen(*record.package) || causes.blames(path) ||
          inventory.is_hidden(path))
        continue;
      if (!base::link_status(path)) {
        if (errno == ENOENT && diagnose::should_restore(evidence, record))
          report_lost_file(evidence, record, causes);
        continue;
      }
      const NativeFile* file = inventory.at(path);
      const bool is_in_doubt = site.libraries().count(real_path) > 1 || !record.is_intact(false);
      if (file != nullptr && is_in_doubt && installs::broken_record(path) == &record &&
          installs::is_current(*record.package))
        report_changed_file(evidence, record, *file, causes);
    }
  }
  const installs::Package* torch = target.torch.package;
  if (torch != nullptr && torch->is_wheel() && is_chosen(*torch))
    report_absent_wheels(evidence, *torch, causes);
}

}  // namespace torchguard::scan
