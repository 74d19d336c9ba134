// What the installers' records say should be there. These faults need not stop any load: a file may be
// opened only hours into a job, or load and then misbehave.
#pragma once

#include "tool/scan/causes.hpp"

namespace torchguard::scan {

// Lost and overwritten files of the chosen wheels, and the absent wheels that they require.
// It leaves out what a failed load has already said.
void report_records(const Target& target, const Inventory& inventory,
                    const std::function<bool(const installs::Package&)>& is_chosen, Causes& causes);

}  // namespace torchguard::scan
