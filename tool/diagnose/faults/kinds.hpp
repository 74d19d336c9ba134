// One function for each kind of fault, each in the file of its name. It returns ruled_out() when the
// fault is not of its kind. diagnose.cpp holds the order in which they are asked.
#pragma once

#include "tool/diagnose/attribution.hpp"
#include "tool/process/death.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/process/linked_process.hpp"
#include "tool/launch/reasoning.hpp"

namespace torchguard::diagnose {

using MaybeFinding = std::optional<trace::Finding>;

// Loads that failed.
MaybeFinding bad_file(const FailedLoad& failure);
MaybeFinding foreign_libc(const FailedLoad& failure);
MaybeFinding other_build(const FailedLoad& failure);
MaybeFinding overwritten_file(const FailedLoad& failure);
MaybeFinding failed_stand_in(const FailedLoad& failure);  // in stand_in_for_wheel.cpp
MaybeFinding wrong_library(const FailedLoad& failure);
MaybeFinding missing_library(const FailedLoad& failure);
MaybeFinding symbol_version(const FailedLoad& failure);
MaybeFinding cxx_abi(const FailedLoad& failure);
MaybeFinding version_mismatch(const FailedLoad& failure);
MaybeFinding undefined_symbol(const FailedLoad& failure);
MaybeFinding static_tls(const FailedLoad& failure);
MaybeFinding map_failed(const FailedLoad& failure);
MaybeFinding exec_stack(const FailedLoad& failure);
trace::Finding load_failed(const FailedLoad& failure);

// Loads that never ended.
trace::Finding crash_in_load(const FailedLoad& failure, const std::vector<Frame>& stack);

// Processes that failed later. late_faults.cpp holds the order of these.
MaybeFinding failed_lookup(Evidence& evidence, const Death& death);
MaybeFinding two_copies(Evidence& evidence, const Death& death);
MaybeFinding two_allocators(LinkedProcess& process, const Death& death);
std::vector<trace::Finding> symbol_clashes(LinkedProcess& process, const Death& death);
trace::Finding crash(Evidence& evidence, const Death& death);

// What the policy decided.
trace::Finding policy_event(Evidence& evidence, const trace::Decision& decision);

// Loads that succeeded.
std::vector<trace::Finding> duplicate_runtime(Evidence& evidence);
std::vector<trace::Finding> mixed_install(Evidence& evidence);
std::vector<trace::Finding> stub_driver(Evidence& evidence);
std::vector<trace::Finding> old_compat_driver(Evidence& evidence);
std::vector<trace::Finding> stand_in_for_wheel(Evidence& evidence);
std::vector<trace::Finding> overwritten_files(Evidence& evidence);
// A warning about one line of a RECORD; see installs::broken_record().
trace::Finding overwritten_record(Evidence& evidence, const installs::RecordedFile& lost);
std::vector<trace::Finding> ignored_preloads(Evidence& evidence);
// These three are in python_abi.cpp.
std::vector<trace::Finding> unmet_torch_version(Evidence& evidence);
std::vector<trace::Finding> numpy_abi(Evidence& evidence);
std::vector<trace::Finding> pybind11_abi(Evidence& evidence);

// `found` is where Python would import the module from, and `installed` where it would without
// `hiding`, an entry of its path.
trace::Finding shadowed_package(const std::string& module, const std::string& found,
                                const std::string& installed, const std::string& hiding,
                                const base::Environment& environment);

// For an extension module that Python never tries to load, because its name is tagged for another version.
trace::Finding built_for_another_python(const std::string& file, const std::string& version,
                                        const std::string& interpreter,
                                        const base::Environment& environment = {});

// The dependency that should have had the symbol: the one that it is versioned against, or the one
// with the most similar name in its namespace or with its prefix, and then with the most of those.
std::string expected_provider(const FailedLoad& failure);

// Files that define the missing symbol but are not in the load's scope.
base::Strings definers_out_of_scope(const FailedLoad& failure);

// The preload that defines malloc, or null.
const trace::Object* preloaded_allocator(Evidence& evidence);

// What a SIGILL in this frame means.
void add_missing_instruction(Evidence& evidence, const Frame& frame, trace::Finding& finding);

// A warning about a loaded object, with who needed it.
trace::Finding about_object(const trace::Log& log, trace::Code code, const trace::Object& object,
                            std::string summary);

}  // namespace torchguard::diagnose
