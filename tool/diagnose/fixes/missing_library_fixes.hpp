// What fixes a missing library, as far as its name and the installed packages tell.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/diagnose/fixes/declared.hpp"
#include "tool/process/failed_load.hpp"

namespace torchguard::tool {

// Whether this record's wheel is the one to bring back a file that is gone. If two wheels own the file, that
// is the one that torch needs.
bool should_restore(Process& process, const installs::RecordedFile& lost);
// A wheel's record of a library of this name that is gone, or null.
const installs::RecordedFile* lost_file(Process& process, const std::string& name);
bool add_lost_file(Process& process, const std::string& name, Fault& fault);
// Says so, if an interrupted pip is why the package has lost files.
void add_interruption(const installs::Package& package, Fault& fault);

// Whether a system library was loaded for torch or its wheels because a wheel that they require is absent.
bool is_stand_in(Process& process, const trace::Object& object);

// If a package should have put the library there: a wheel is absent, or has lost the file or its link.
bool add_package_fix(const FailedLoad& failure, const Member& missing, Fault& fault);

// The script that sets up the product which `copy` is part of.
void add_environment_script(const std::string& copy, Fault& fault);

// What the catalogue says of a library of which there is no copy.
void add_usual_fix(Process& process, const std::string& name, const std::string& user, Fault& fault);

// Whether a wheel that lacks this library could bring it along. It could not if the library is a vendor's,
// a driver's or torch's.
bool may_be_bundled(const std::string& name);

}  // namespace torchguard::tool
