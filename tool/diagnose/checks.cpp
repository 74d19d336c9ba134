#include "tool/diagnose/checks.hpp"

#include <csignal>

#include "tool/common/verbose.hpp"
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/fit_to_torch.hpp"
#include "tool/diagnose/fixes/other_names.hpp"
#include "tool/diagnose/fixes/rebuild.hpp"
#include "tool/diagnose/fixes/switches.hpp"

namespace torchguard::tool {
namespace {

// The first check that recognises a failed load gives its diagnosis. The last one recognises any.
constexpr std::array kLoadChecks = {static_tls,           bad_file,      map_failed,       exec_stack,
                                    foreign_libc,         wrong_library, overwritten_file, failed_stand_in,
                                    failed_mixed_install, other_build,   unlinked_output,  missing_library,
                                    symbol_version,       cxx_abi,       version_mismatch, undefined_symbol,
                                    load_failed};

// For libraries that did load: each by itself, and then as parts of one program.
constexpr std::array kLibraryChecks = {stub_driver,       old_compat_driver, stand_in_for_wheel,
                                       overwritten_files, ignored_preloads,  unmet_torch_version};
constexpr std::array kProgramChecks = {duplicate_runtime, mixed_install, numpy_abi, pybind11_abi};

// For a process that failed although its loads worked. If these find no error, symbol clashes are looked
// for, and after that a crash is reported without a cause.
constexpr std::array kLateChecks = {native_import, failed_lookup, two_copies, unused_backend};

// For the installed files and their metadata.
constexpr std::array kInstallChecks = {stale_environment,
                                       shadowed_packages,
                                       modules_for_other_pythons,
                                       modules_for_other_numpys,
                                       mixed_releases,
                                       lost_files,
                                       changed_files,
                                       torchs_absent_wheels,
                                       unmet_requirements,
                                       wrapped_libraries,
                                       unreadable_files};
// The first that finds an error is the cause of an exception. What the metadata states comes before what is
// inferred.
constexpr std::array kImportChecks = {
    failed_link,       missing_part_of_python, lost_module,          mixed_release_in_import,
    unmet_requirement, numpy_symptom,          changed_module,       shadowed_dependency,
    undeclared_import, changed_interface,      suspected_requirement};

// A package that requires another torch will fail for that reason next, whatever else is wrong with its load.
void add_unmet_torch_requirement(const FailedLoad& failure, Fault& fault) {
  const installs::Package* package = failure.process.distribution(failure.load.target());
  const std::string wanted = unmet_torch_requirement(failure.process, package);
  if (wanted.empty()) return;
  fault.explain(package->label() + " requires " + wanted + ".");
  if (fault.code != Code::missing_library && fault.code != Code::undefined_symbol) return;
  const Fix fix = fit_to_torch(failure.process, package, failure.load.target()).front();
  if (fault.code == Code::missing_library) {
    fault.fixes.push_back(fix);
  } else {
    fault.fixes.insert(fault.fixes.begin(), fix);
  }
}

}  // namespace

Fault completed(Process& process, Fault fault) {
  if (fault.cause.empty()) fault.cause = usual_cause(process, fault);
  if (fault.is_incompatible && fault.other_releases.empty()) {
    // torch keeps its release, and the packages that are incompatible with it change theirs.
    Strings files = Strings{fault.culprit} + fault.files;
    std::erase_if(files, [&](const std::string& file) { return process.world.is_torch_file(file); });
    add_other_releases(process, files, fault);
  }
  add_displaced_install(process, fault);
  for (Fix& fix : switches_for(fault, process.log)) fault.fixes.push_back(std::move(fix));
  add_packages(process, fault);
  return fault;
}

Fault diagnose_failure(const FailedLoad& failure) {
  Process& process = failure.process;
  reason("examining the load of " + failure.load.target() + ": " + failure.error.message());
  MaybeFault fault;
  for (const auto check : kLoadChecks) {
    if (!fault) fault = check(failure);
  }
  reason("  it is " + base::name_of(fault->code));
  const auto is_gone = [&](const Member& member) {
    return !member.path.empty() && member.loaded == nullptr && !process.has(member.path);
  };
  // These two diagnoses need no other file. Besides, the address-space limit behind a failed mapping also
  // keeps this tool from reading large files, which would then seem to be gone.
  if (fault->code != Code::bad_file && fault->code != Code::map_failed &&
      (!process.world.is_here() || std::ranges::any_of(failure.members, is_gone)))
    fault->add("not checked",
               "symbols and other copies, because the libraries are not on this machine or have changed");
  if (failure.error.kind == loader::ErrorKind::missing_version)
    add_lost_link_to_better_copy(failure, failure.blamed(), *fault);
  if (fault->is_incompatible && !failure.error.symbol.empty())
    add_lost_link_to_better_copy(failure, expected_provider(failure), *fault);
  add_unmet_torch_requirement(failure, *fault);
  add_cache_entry(process, *fault);
  return completed(process, *fault);
}

Faults faults_of_loaded(Process& process, bool together) {
  Faults faults;
  const auto ask = [&](const auto& checks) {
    for (const auto check : checks) {
      for (Fault& fault : check(process)) faults.push_back(completed(process, std::move(fault)));
    }
  };
  if (together) ask(kProgramChecks);
  ask(kLibraryChecks);
  return faults;
}

Faults faults_of_installs(Process& process, const Inventory& inventory) {
  Faults faults;
  for (const auto check : kInstallChecks) {
    for (Fault& fault : check(process, inventory)) {
      fault.facts |= kInInstalledFiles;
      faults.push_back(std::move(fault));
    }
  }
  return faults;
}

Faults faults_of_exception(Process& process) {
  const FailedImport failure(process);
  Faults suspects;
  for (const auto check : kImportChecks) {
    MaybeFault fault = check(failure);
    if (!fault) continue;
    fault->facts |= kInInstalledFiles;
    if (fault->is_error()) return {completed(process, *fault)};
    suspects.push_back(completed(process, *fault));
  }
  return suspects;
}

Faults clashes_behind(Process& process) {
  // A fork child's log does not say how its libraries were opened.
  if (!process.world.is_here() || process.log.process.forked) return {};
  const Death& death = process.death;
  LinkMap map(process, death.load);
  if (map.libraries().empty()) return {};
  MaybeFault allocators;
  if (death.is_crash()) allocators = two_allocators(map, death);
  Faults faults;
  if (!allocators || !allocators->is_error()) faults = symbol_clashes(map, death);
  if (allocators && !has_error(faults)) faults.insert(faults.begin(), *allocators);
  faults.resize(std::min<size_t>(faults.size(), 2));
  for (Fault& fault : faults) fault = completed(process, std::move(fault));
  return faults;
}

void add_late_faults(Process& process, Faults& faults) {
  const Death& death = process.death;
  // An abort is often the program's answer to a failure that is known already.
  if (death.signal == SIGABRT && has_error(faults)) return;
  Faults late;
  for (const auto check : kLateChecks) {
    if (MaybeFault fault = check(process)) late.push_back(completed(process, *fault));
  }
  if (death.is_crash() && !has_error(late)) add_faults(late, clashes_behind(process));
  if (death.is_crash() && !has_error(late)) late.push_back(completed(process, crash(process, death)));
  add_faults(faults, std::move(late));
}

}  // namespace torchguard::tool
