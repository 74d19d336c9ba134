// Runs the checks that find the faults of a process. checks.cpp has the only list of them, so every command
// makes the same diagnosis.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {

// Why one load failed. It counts as fatal until its caller gives it other facts.
Fault diagnose_failure(const FailedLoad& failure);

// What is wrong with the libraries that did load. `together` says that one program would load them all,
// so that conflicts between them count too.
Faults faults_of_loaded(Process& process, bool together = true);

// The faults that show in the installed files and their metadata, without any load.
Faults faults_of_installs(Process& process, const Inventory& inventory);

// The faults of the environment that explain `process.death.exception`, when no load has failed.
Faults faults_of_exception(Process& process);

// Adds the faults that explain why the process died after its loads, unless `faults` already do.
void add_late_faults(Process& process, Faults& faults);

// Symbols that were bound to the wrong library. This reads every library of the process.
Faults clashes_behind(Process& process);

// Adds what every fault gets: its cause, the packages of its files, and the switches that may get round it.
Fault completed(Process& process, Fault fault);

}  // namespace torchguard::tool
