// The lines that many kinds of fault have in common.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {

// A fault of a failed load, which begins with who needed `subject`.
Fault fault_of(const FailedLoad& failure, Code code, const std::string& culprit, std::string summary,
               const std::string& subject);
// The same where one library is both, and is shown first.
Fault fault_of_library(const FailedLoad& failure, Code code, const std::string& library, std::string summary);
// A fault of a loaded object, with who needed it.
Fault about_object(const trace::Log& log, Code code, const trace::Object& object, std::string summary);

// That nothing is wrong with a file of a scan: "FILE what; why". A package's remarks with one reason are one.
Fault remark_on(const NativeFile& file, Code code, const std::string& culprit, const std::string& what,
                const std::string& why);

// The missing symbol, and how many more there are. `similar` is one that will be shown beside it.
void add_missing_symbols(const FailedLoad& failure, Fault& fault, std::string_view similar = "");
// The whole stack, and its top as one line.
void add_backtrace(const Death& death, Fault& fault);
// Says that another release of the wheels that have these files may fix it.
void add_other_releases(Process& process, const Strings& files, Fault& fault);
void add_other_releases(const installs::Package& package, Fault& fault);
// The package and version of each of its files.
void add_packages(Process& process, Fault& fault);

}  // namespace torchguard::tool
