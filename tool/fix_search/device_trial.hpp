// What only a running driver can tell. Unlike a scan, a trial may start it.
#pragma once

#include "tool/fix_search/trial.hpp"
#include "tool/logs/finished_run.hpp"

namespace torchguard::tool {

// Whether an operation on an accelerator could be tried under this setup.
bool may_use_a_device(const TrialSetup& setup);

// Judges the run's libraries for the very GPU that it was given. If it ended with an error of the device and
// has not asked the driver, that is asked now.
void add_what_the_driver_says(const TrialSetup& setup, Trial& trial, FinishedRun& finished);

}  // namespace torchguard::tool
