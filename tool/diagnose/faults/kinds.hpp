// One function for each kind of fault, most in the file of their name. One that is asked about a load returns
// ruled_out() when the fault is not of its kind. checks.cpp lists them.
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
MaybeFault failed_mix(const FailedLoad& failure);       // in mixed_install.cpp
MaybeFault unlinked_output(const FailedLoad& failure);  // in failed_link.cpp
MaybeFault missing_library(const FailedLoad& failure);
MaybeFault symbol_version(const FailedLoad& failure);
MaybeFault cxx_abi(const FailedLoad& failure);
MaybeFault version_mismatch(const FailedLoad& failure);
MaybeFault undefined_symbol(const FailedLoad& failure);
MaybeFault static_tls(const FailedLoad& failure);
MaybeFault map_failed(const FailedLoad& failure);
MaybeFault exec_stack(const FailedLoad& failure);
MaybeFault load_failed(const FailedLoad& failure);  // fits any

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
MaybeFault numpy_symptom(const FailedImport& failure);     // in numpy_abi.cpp
MaybeFault hidden_neighbour(const FailedImport& failure);  // in displaced_install.cpp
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

// What the policy decided; and in breaches.cpp, what another policy would have, with each breach an error.
Fault policy_event(Process& process, const trace::Decision& decision);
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

bool is_torch_symbol(const std::string& symbol);

// The dependency that should have had the symbol: the one that it is versioned against, or the one
// with the most similar name in its namespace or with its prefix, and then with the most of those.
std::string expected_provider(const FailedLoad& failure);
// Files that define the missing symbol but are not in the load's scope.
Strings definers_out_of_scope(const FailedLoad& failure);
// If one of the fault's packages is not the environment's own copy, says so, and puts the way back first.
void add_displaced_install(Process& process, Fault& fault);

// The same for a package that hides or has replaced a copy of one of these releases.
void add_way_past(Process& process, const installs::Package& package, const std::string& releases,
                  Fault& fault);
// The preload that defines malloc, or null.
const trace::Object* preloaded_allocator(Process& process);
// What a SIGILL in this frame means.
void add_missing_instruction(Process& process, const Frame& frame, Fault& fault);

}  // namespace torchguard::tool
