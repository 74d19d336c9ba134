// Fixes that change a variable. One that cannot be expressed, such as a path with a colon in a list, is
// empty.
#pragma once

#include "tool/diagnose/fixes/change.hpp"
#include "tool/process/replay.hpp"

namespace torchguard::tool {

inline EnvironmentEdit edit_of(const Process& process) { return EnvironmentEdit(process.world.variables()); }

Fix put_first_on_library_path(const Process& process, const Strings& directories);
Fix take_off_library_path(const Process& process, const std::string& file);
Fix preload(const Process& process, const Strings& files);
Fix stop_preloading(const Process& process, const std::string& file);
Fix set_tunable(const Process& process, const std::string& name, const std::string& value);

// Ways to load `good` in place of `bad`, gentlest first.
Fixes ways_to_replace(const Process& process, const std::string& bad, const std::string& good);

// What would be in the way of a load with this fix. `at_fault` is the file that it is meant to replace, if
// any.
Obstacles replay(Process& process, const trace::Load& load, const Fix& fix, const std::string& at_fault = "");

// The first two fixes with which the load succeeds in the simulation, and no other library is replaced.
Fixes fixes_that_work(Process& process, const trace::Load& load, Fixes fixes,
                      const std::string& at_fault = "");

}  // namespace torchguard::tool
