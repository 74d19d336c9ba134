// Fixes that change a variable: a shell line that keeps what it already holds, and its whole new value.
// One that cannot be expressed, such as a path with a colon in a list, comes back without `env`.
#pragma once

#include "tool/process/process.hpp"

namespace torchguard::diagnose {

trace::Fix advice(std::string text);

trace::Fix put_first_on_library_path(const Evidence& evidence, const base::Strings& directories);
trace::Fix take_off_library_path(const Evidence& evidence, const std::string& file);
trace::Fix preload(const Evidence& evidence, const base::Strings& files);
trace::Fix stop_preloading(const Evidence& evidence, const std::string& file);
trace::Fix set_tunable(const Evidence& evidence, const std::string& name, const std::string& value);
trace::Fix import_torch_first();

// Ways to load `good` in place of `bad`, gentlest first.
std::vector<trace::Fix> ways_to_replace(const Evidence& evidence, const std::string& bad,
                                        const std::string& good);

}  // namespace torchguard::diagnose
