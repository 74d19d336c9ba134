// From a process to its faults. checks.cpp has the only list of the checks, and every command comes through
// it.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {

// Why one load failed. It counts as fatal until its caller gives it other facts.
Fault diagnose_failure(const FailedLoad& failure);

// What is wrong with the libraries that did load. With `together`, a program would have them all at once.
Faults faults_of_loaded(Process& process, bool together = true);

// What the installs show, and no load does.
Faults faults_of_installs(Process& process, const Inventory& inventory);

// What in the environment is behind `process.death.exception`, though no load failed.
Faults faults_of_exception(Process& process);

// Adds what `process.death` points to, unless `faults` already explain it.
void add_late_faults(Process& process, Faults& faults);

// Symbols that were bound to the wrong library. This reads every library of the process.
Faults clashes_behind(Process& process);

// Adds what every fault gets: its cause, the packages of its files, and the switches that may get round it.
Fault completed(Process& process, Fault fault);

}  // namespace torchguard::tool
