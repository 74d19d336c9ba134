// One check for each kind of fault. Each is in the file of its own name, unless a comment says otherwise. A
// check of a failed load returns ruled_out() when the fault is not of its kind. checks.cpp sets their order.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"
#include "tool/process/failed_import.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/process/link_map.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {

// Loads that failed.
MaybeFault bad_file(const FailedLoad& failure);
MaybeFault foreign_libc(const FailedLoad& failure);
MaybeFault other_build(const FailedLoad& failure);
MaybeFault overwritten_file(const FailedLoad& failure);
MaybeFault failed_stand_in(const FailedLoad& failure);  // in stand_in_for_wheel.cpp
MaybeFault wrong_library(const FailedLoad& failure);
MaybeFault failed_mixed_install(const FailedLoad& failure);  // in mixed_install.cpp
MaybeFault unlinked_output(const FailedLoad& failure);       // in failed_link.cpp
MaybeFault missing_library(const FailedLoad& failure);
MaybeFault symbol_version(const FailedLoad& failure);
MaybeFault cxx_abi(const FailedLoad& failure);
MaybeFault version_mismatch(const FailedLoad& failure);
MaybeFault undefined_symbol(const FailedLoad& failure);
MaybeFault static_tls(const FailedLoad& failure);
MaybeFault map_failed(const FailedLoad& failure);
MaybeFault exec_stack(const FailedLoad& failure);
MaybeFault load_failed(const FailedLoad& failure);  // matches any failure

// Loads that never ended.
Fault crash_in_load(const FailedLoad& failure);

// Processes that failed later.
MaybeFault failed_lookup(Process& process);
MaybeFault native_import(Process& process);  // in missing_module.cpp
MaybeFault two_copies(Process& process);
MaybeFault unused_backend(Process& process);
MaybeFault two_allocators(LinkMap& map, const Death& death);
Faults symbol_clashes(LinkMap& map, const Death& death);
Fault crash(Process& process, const Death& death);

// Exceptions that no failed load explains.
MaybeFault failed_link(const FailedImport& failure);
MaybeFault numpy_symptom(const FailedImport& failure);        // in numpy_abi.cpp
MaybeFault shadowed_dependency(const FailedImport& failure);  // in displaced_install.cpp
// In unmet_requirement.cpp:
MaybeFault unmet_requirement(const FailedImport& failure);
MaybeFault suspected_requirement(const FailedImport& failure);
// In mixed_releases.cpp:
MaybeFault lost_module(const FailedImport& failure);
MaybeFault mixed_release_in_import(const FailedImport& failure);
MaybeFault changed_module(const FailedImport& failure);
// In missing_module.cpp:
MaybeFault missing_part_of_python(const FailedImport& failure);
MaybeFault undeclared_import(const FailedImport& failure);
MaybeFault changed_interface(const FailedImport& failure);

// A decision that the policy made during the run.
Fault policy_event(Process& process, const trace::Decision& decision);
// The rules of `policy` that a finished run has broken, each as an error.
Faults breaches(Process& process, const policy::Policy& policy);

// Loads that succeeded. The last two are in python_abi.cpp.
Faults duplicate_runtime(Process& process);
Faults mixed_install(Process& process);
Faults stub_driver(Process& process);
Faults old_compat_driver(Process& process);
Faults stand_in_for_wheel(Process& process);
Faults overwritten_files(Process& process);
Faults ignored_preloads(Process& process);
Faults numpy_abi(Process& process);
Faults unmet_torch_version(Process& process);
Faults pybind11_abi(Process& process);

// The state of the installs. The last three are in incomplete_install.cpp.
Faults shadowed_packages(Process& process, const Inventory& inventory);
Faults modules_for_other_pythons(Process& process, const Inventory& inventory);  // in version_mismatch.cpp
Faults changed_files(Process& process, const Inventory& inventory);              // in overwritten_file.cpp
Faults modules_for_other_numpys(Process& process, const Inventory& inventory);   // in numpy_abi.cpp
Faults stale_environment(Process& process, const Inventory& inventory);
Faults mixed_releases(Process& process, const Inventory& inventory);
Faults unmet_requirements(Process& process, const Inventory& inventory);
Faults wrapped_libraries(Process& process, const Inventory& inventory);
Faults lost_files(Process& process, const Inventory& inventory);
Faults torchs_absent_wheels(Process& process, const Inventory& inventory);
Faults unreadable_files(Process& process, const Inventory& inventory);

// Helpers that several checks share.

bool is_torch_symbol(const std::string& symbol);

// The dependency that should have had the missing symbol, or "". That is the one which defines the symbol's
// version, or else the one which exports the most similar name from the same C++ namespace or C prefix.
std::string expected_provider(const FailedLoad& failure);
// Files that define the missing symbol but are not in the load's scope.
Strings definers_out_of_scope(const FailedLoad& failure);
// If one of the fault's packages is not the environment's own copy, says so, and offers to restore that.
void add_displaced_install(Process& process, Fault& fault);

// If `package` shadows or has replaced a copy that satisfies the specifier `releases`, offers to restore it.
void add_unshadowing_fix(Process& process, const installs::Package& package, const std::string& releases,
                         Fault& fault);
// The preload that defines malloc, or null.
const trace::Object* preloaded_allocator(Process& process);
// Explains a SIGILL in this frame.
void add_missing_instruction(Process& process, const StackFrame& frame, Fault& fault);

}  // namespace torchguard::tool
