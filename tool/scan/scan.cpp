#include "tool/scan/scan.hpp"

#include "tool/diagnose/account.hpp"
#include "tool/diagnose/checks.hpp"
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

// Of files that load.
void add_remarks(const NativeFile& file, const Survey& survey, Faults& faults) {
  if (file.probe->elf.executable_stack)
    add_fault(faults, remark_on(file, Code::exec_stack, file.path, "asks for an executable stack",
                                "glibc refuses that in dlopen from 2.41 on"));
  if (const auto assumed = survey.assumptions().find(file.path); assumed != survey.assumptions().end())
    add_fault(faults, remark_on(file, Code::missing_library, base::base_name(assumed->second),
                                "does not find " + assumed->second + " by itself",
                                "its package seems to load that first"));
}

// Returns the modules that the loader would take, and that could not be imported all the same.
std::set<const NativeFile*> add_install_faults(Process& process, const Inventory& inventory, Uses& uses,
                                               Faults& faults) {
  std::set<const NativeFile*> refused;
  for (Fault& fault : faults_of_installs(process, inventory)) {
    for (const std::string& path : fault.affects) {
      const NativeFile* file = fault.has(kCannotLoad) ? inventory.at(path) : nullptr;
      if (file == nullptr) continue;
      fault.facts |= uses.facts_of(*file);
      if (fault.code == Code::version_mismatch) refused.insert(file);
    }
    add_fault(faults, std::move(fault));
  }
  return refused;
}

// Another alarm says more: it is about the same package, or installs what is required.
void drop_explained_requirements(Faults& faults) {
  std::set<std::string> moved;
  const auto add_installs = [](const Fault& fault, std::set<std::string>& names) {
    names.insert(fault.package.name);
    if (fault.fixes.empty()) return;
    for (const Install& install : fault.fixes[0].all<Install>())
      names.insert(install.requirements.at(0).name);
  };
  for (const Fault& fault : faults) {
    if (fault.code != Code::unmet_requirement && !fault.is_note()) add_installs(fault, moved);
  }
  std::erase_if(faults, [&](const Fault& fault) {
    std::set<std::string> own;
    if (fault.code == Code::unmet_requirement) add_installs(fault, own);
    return std::ranges::any_of(own, [&](const std::string& name) { return moved.contains(name); });
  });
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
  Review review(world, policy);
  review.add(start, {"python", world.facts().python}, true);
  TlsForecast forecast(world, code);
  Survey survey(
      world, inventory, code,
      {std::bind_front(&Review::add, &review), std::bind_front(&TlsForecast::add, &forecast), progress});
  survey.run(inventory.chosen());
  Uses uses(world, inventory, survey, code);
  const bool torch_fails = add_failures(world, survey, uses, faults);
  add_faults(faults, review.faults(names.empty()));
  if (MaybeFault fault = forecast.fault()) add_fault(faults, *fault);
  const std::set<const NativeFile*> refused = add_install_faults(process, inventory, uses, faults);
  add_faults(faults, device_faults_of_installs(process, inventory));
  // Its packages are installed, though Python does not see them.
  if (std::ranges::count(faults, Code::stale_environment, &Fault::code) > 0) scanned.unknown.clear();

  for (const NativePackage* package : inventory.chosen()) {
    scanned.packages.push_back(package->label());
    for (const NativeFile* file : package->files) {
      Fate fate = survey.fate_of(*file);
      if (fate == Fate::loads && refused.contains(file)) fate = Fate::fails;
      if (fate == Fate::loads) add_remarks(*file, survey, faults);
      if (fate == Fate::loads && torch_fails && survey.comes_after_torch(*package)) fate = Fate::blocked;
      scanned.files.push_back({file->path, package->label(), file->role, fate});
    }
  }
  for (Fault& fault : faults) {
    if (const NativeFile* culprit = fault.is_note() ? nullptr : inventory.at(fault.culprit))
      fault.package = culprit->package->id();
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
    if (file.verdict == Fate::loads) working.insert(file.path);
  }
  std::map<std::string, std::string> worse;
  for (const JudgedFile& file : after.files) {
    if (file.verdict != Fate::loads && working.contains(file.path)) worse.emplace(file.package, file.path);
  }
  if (after.files.empty() && !working.empty()) worse.emplace("python", "its start");
  return worse;
}

}  // namespace torchguard::tool
