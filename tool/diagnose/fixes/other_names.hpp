// The library is on the machine, under another name than the one that is asked for.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/failed_load.hpp"

namespace torchguard::tool {

// Archives and copies often drop the link from a library's SONAME to its file. Each says whether it found
// one. This is for a name that was not found.
bool add_lost_link(const FailedLoad& failure, const Member& missing, Fault& fault);
// This is for one where the search went on, and found a copy that lacks a symbol or a version.
bool add_lost_link_to_better_copy(const FailedLoad& failure, const std::string& provider, Fault& fault);

// A file with that SONAME and another name, off the search path.
bool add_renamed_copy(const FailedLoad& failure, const std::string& name, Fault& fault);

// libX.so.N for the name libX.so, which is mostly installed only with the headers; or "". A loaded one first.
std::string versioned_copy(Process& process, const std::string& name);
// The link that gives it that name, for a program that looks in `searched`, and in the list in `variable`.
Fix link_as(const std::string& file, const std::string& name, const Strings& searched,
            const std::string& variable);
bool add_versioned_copy(const FailedLoad& failure, const Member& missing, Fault& fault);

}  // namespace torchguard::tool
