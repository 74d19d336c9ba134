// What cures a missing library, as far as its name and the installed packages tell.
#pragma once

#include "tool/process/failed_load.hpp"

namespace torchguard::diagnose {

// Whether this record's wheel is the one to bring back a file that is gone. Of two that own it, torch's is.
bool should_restore(Evidence& evidence, const installs::RecordedFile& lost);
// If a wheel installed a library of this name that is gone.
bool add_lost_file(Evidence& evidence, const std::string& name, trace::Finding& finding);

// The wheels that `user` or torch requires and lacks, if one of them would bring this library.
std::vector<installs::Need> absent_wheels(Evidence& evidence, const std::string& name,
                                          const std::string& user);
void add_absent_wheels(Evidence& evidence, const std::vector<installs::Need>& absent,
                       trace::Finding& finding);

// Whether a system library was loaded for torch or its wheels because a wheel that they require is absent.
bool is_stand_in(Evidence& evidence, const trace::Object& object);

// If a package should have put the library there: a wheel is absent, or has lost the file or its link.
bool add_package_remedy(const FailedLoad& failure, const Member& missing, trace::Finding& finding);

// The script that sets up the product which `copy` is part of.
void add_environment_script(const std::string& copy, trace::Finding& finding);

// What the catalogue says of a library of which there is no copy.
void add_usual_remedy(Evidence& evidence, const std::string& name, const std::string& user,
                      trace::Finding& finding);

}  // namespace torchguard::diagnose
