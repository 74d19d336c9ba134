#include "tool/scan/scan.hpp"

#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/devices.hpp"
#include "tool/scan/failures.hpp"
#include "tool/scan/review.hpp"
#include "tool/scan/tls_forecast.hpp"

namespace torchguard::tool {
namespace {

Strings unknown_names(const World& world, const Inventory& inventory, Strings names) {
  std::erase_if(names, [&](const std::string& name) {
    return installs::find_package(name, world.installs()) != nullptr ||
           std::ranges::any_of(inventory.chosen(),
                               [&](const NativePackage* package) { return package->is_called(name); });
  });
  return names;
}

// Notes about a file that loads.
void add_remarks(const NativeFile& file, const Survey& survey, Faults& faults) {
  if (file.probe->elf.executable_stack)
    add_fault(faults, note_on_file(file, Code::exec_stack, file.path, "asks for an executable stack",
                                   "glibc refuses that in dlopen from 2.41 on"));
  if (const auto assumed = survey.assumptions().find(file.path); assumed != survey.assumptions().end())
    add_fault(faults, note_on_file(file, Code::missing_library, base::base_name(assumed->second),
                                   "does not find " + assumed->second + " by itself",
                                   "its package seems to load that first"));
}

// Returns the modules that the loader would take, and that could not be imported all the same.
std::set<const NativeFile*> add_install_faults(Process& process, const Inventory& inventory,
                                               UsageAnalysis& usage, Faults& faults) {
  std::set<const NativeFile*> refused;
  for (Fault& fault : faults_of_installs(process, inventory)) {
    for (const std::string& path : fault.affects) {
      const NativeFile* file = inventory.at(path);
      if (file == nullptr || !fault.has(kCannotLoad)) continue;
      fault.facts |= usage.facts_of(*file);
      if (fault.code == Code::version_mismatch) refused.insert(file);
    }
    add_fault(faults, std::move(fault));
  }
  return refused;
}

// The package that a fault is about, and those that its first fix installs.
std::set<std::string> packages_involved(const Fault& fault) {
  std::set<std::string> names = {fault.package.name};
  if (fault.fixes.empty()) return names;
  for (const Install& install : fault.fixes[0].all<Install>()) names.insert(install.requirements.at(0).name);
  return names;
}

// An unmet requirement adds nothing to another error or warning that involves the same package.
void drop_explained_requirements(Faults& faults) {
  std::set<std::string> covered;
  for (const Fault& fault : faults) {
    if (fault.code != Code::unmet_requirement && !fault.is_note()) covered.merge(packages_involved(fault));
  }
  const auto is_covered = [&](const std::string& name) { return covered.contains(name); };
  std::erase_if(faults, [&](const Fault& fault) {
    return fault.code == Code::unmet_requirement && std::ranges::any_of(packages_involved(fault), is_covered);
  });
}

// Lists a package's files with their verdicts. `refused` is from add_install_faults.
void add_package(const NativePackage& package, Survey& survey, const std::set<const NativeFile*>& refused,
                 bool torch_fails, Scanned& scanned) {
  scanned.packages.push_back(package.label());
  for (const NativeFile* file : package.files) {
    LoadStatus status = survey.status_of(*file);
    if (status == LoadStatus::loads && refused.contains(file)) status = LoadStatus::fails;
    if (status == LoadStatus::loads) {
      add_remarks(*file, survey, scanned.faults);
      if (torch_fails && survey.comes_after_torch(package)) status = LoadStatus::blocked;
    }
    scanned.files.push_back({file->path, package.label(), file->role, status});
  }
}

// An error or a warning belongs to the package of the file that causes it, whichever package met it.
void assign_to_culprit(const Inventory& inventory, Fault& fault) {
  if (fault.is_note()) return;
  if (const NativeFile* culprit = inventory.at(fault.culprit)) fault.package = culprit->package->id();
}

}  // namespace

Scanned scan(const World& world, const policy::Policy& policy, const Strings& names,
             const Survey::OnProgress& progress, const std::string& exception) {
  const Inventory inventory(world, names);
  Scanned scanned{.unknown = unknown_names(world, inventory, names)};
  Faults& faults = scanned.faults;
  SimulatedRun start(world);
  const loader::Failures failures = start.start().failures;
  Process process = start.process();
  process.death.exception = exception;
  if (!failures.empty()) {
    Fault& fault = faults.emplace_back(diagnose_failure({process, process.log.loads[0], failures[0]}));
    fault.explain("The interpreter cannot start, so no package was judged.");
    fault.package = {"python", world.facts().python};
    return scanned;
  }

  PackageCode code(world);
  LoadReview review(world, policy);
  review.add(start, {"python", world.facts().python}, true);
  TlsForecast forecast(world, code);
  Survey survey(
      world, inventory, code,
      {std::bind_front(&LoadReview::add, &review), std::bind_front(&TlsForecast::add, &forecast), progress});
  survey.run(inventory.chosen());
  UsageAnalysis usage(world, inventory, survey, code);
  const bool torch_fails = add_failures(world, survey, usage, faults);
  add_faults(faults, review.faults(names.empty()));
  if (MaybeFault fault = forecast.fault()) add_fault(faults, *fault);
  const std::set<const NativeFile*> refused = add_install_faults(process, inventory, usage, faults);
  add_faults(faults, device_faults_of_installs(process, inventory));
  // The packages of a stale environment are installed, though Python does not see them.
  if (std::ranges::count(faults, Code::stale_environment, &Fault::code) > 0) scanned.unknown.clear();

  for (const NativePackage* package : inventory.chosen())
    add_package(*package, survey, refused, torch_fails, scanned);
  for (Fault& fault : faults) {
    assign_to_culprit(inventory, fault);
    apply_ignores(policy.ignores, fault);
  }
  drop_explained_requirements(faults);
  return scanned;
}

bool is_for_repair(const Faults& faults) {
  return std::ranges::any_of(faults,
                             [](const Fault& fault) { return fault.is_error() && fault.has_install(); });
}

std::map<std::string, std::string> made_worse(const Scanned& before, const Scanned& after) {
  std::set<std::string> working;
  for (const JudgedFile& file : before.files) {
    if (file.verdict == LoadStatus::loads) working.insert(file.path);
  }
  std::map<std::string, std::string> worse;
  for (const JudgedFile& file : after.files) {
    if (file.verdict != LoadStatus::loads && working.contains(file.path))
      worse.emplace(file.package, file.path);
  }
  if (after.files.empty() && !working.empty()) worse.emplace("python", "its start");
  return worse;
}

}  // namespace torchguard::tool
