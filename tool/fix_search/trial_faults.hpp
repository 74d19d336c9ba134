// The faults that bear on a trial: those of its logs, and those that a scan of the packages in question
// shows.
#pragma once

#include "tool/fix_search/trial.hpp"
#include "tool/logs/finished_run.hpp"

namespace torchguard::tool {

// A hunch of a symbol clash is worth a trial. Other notes are left out, but for redirects.
Faults faults_of_trial(const TrialSetup& setup, const Trial& trial, FinishedRun finished);

}  // namespace torchguard::tool
