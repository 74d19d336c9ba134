// The faults that bear on a trial: those of its logs, and those that a scan of the packages in question
// shows.
#pragma once

#include "tool/fix_search/trial.hpp"
#include "tool/logs/finished_run.hpp"

namespace torchguard::tool {

// Notes are left out, except for redirects and for a suspected symbol clash, which is worth a trial.
Faults faults_of_trial(const TrialSetup& setup, const Trial& trial, FinishedRun finished);

}  // namespace torchguard::tool
