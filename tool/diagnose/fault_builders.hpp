// Helpers that build the parts which many kinds of fault have in common.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {

// Starts the fault of a failed load. Its first detail says who needed the library `subject`.
Fault fault_of(const FailedLoad& failure, Code code, const std::string& culprit, std::string summary,
               const std::string& subject);
// The same, where `library` is both the culprit and the subject. Its path is the first detail.
Fault fault_of_library(const FailedLoad& failure, Code code, const std::string& library, std::string summary);
// Starts the fault of an object that did load. It says how the object was found and who needed it.
Fault fault_of_object(const trace::Log& log, Code code, const trace::Object& object, std::string summary);

// A note that a scanned file is harmless, worded "FILE what; why". Notes on one package with the same `why`
// are merged.
Fault note_on_file(const NativeFile& file, Code code, const std::string& culprit, const std::string& what,
                   const std::string& why);

// The missing symbol, and how many more there are. `similar` is one that will be shown beside it.
void add_missing_symbols(const FailedLoad& failure, Fault& fault, std::string_view similar = "");
// Stores the whole stack, and shows its top as one detail.
void add_backtrace(const Death& death, Fault& fault);
// Says that another release of the wheels that have these files may fix it.
void add_other_releases(Process& process, const Strings& files, Fault& fault);
void add_other_releases(const installs::Package& package, Fault& fault);
// Adds the package and version of each of the fault's files.
void add_packages(Process& process, Fault& fault);

}  // namespace torchguard::tool
