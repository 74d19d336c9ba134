#include "tool/fix_search/device_trial.hpp"

#include "tool/diagnose/faults/devices.hpp"
#include "tool/world/python.hpp"
#include "trace/reader.hpp"

namespace torchguard::tool {
namespace {

bool is_error_of_gpu(const std::string& exception) {
  const auto& symptoms = installs::device_tables().symptoms;
  return base::matches_any(symptoms.no_code + symptoms.new_code + symptoms.old_driver, exception);
}

std::optional<DeviceResult> ask_driver(TrialSetup setup, const std::string& python) {
  setup.launcher = setup.python.empty() ? python : setup.python;
  setup.command = setup.modules = {};
  setup.device_check = TrialSetup::DeviceCheck::ask;
  return setup.launcher.empty() ? std::nullopt : run_as_the_user_would(setup, false).device;
}

}  // namespace

bool may_use_a_device(const TrialSetup& setup) {
  return !setup.python.empty() && objection_to_python(setup.python).empty() &&
         may_have_accelerator(World::of_python(setup.python, setup.variables()));
}

void add_what_the_driver_says(const TrialSetup& setup, Trial& trial, FinishedRun& finished) {
  constexpr size_t kMostLogs = 8;
  if (!trial.device && is_error_of_gpu(trial.exception))
    trial.device = ask_driver(setup, finished.python.interpreter);
  if (!trial.device) return;
  DeviceResult& device = *trial.device;
  for (size_t i = 0; i < std::min(finished.logs.size(), kMostLogs); ++i) {
    const trace::Log log = trace::read_log(finished.logs[i]);
    Accelerators accelerators = accelerators_of(log);
    if (accelerators.drivers.empty()) continue;
    installs::Driver& driver = accelerators.drivers[0];
    if (device.cuda != 0) driver.cuda = {device.cuda / 1000, device.cuda % 1000 / 10};
    if (device.capability != 0) accelerators.gpus = {device.capability};
    device.driver = driver.version.empty() && driver.cuda ? "for CUDA " + installs::version_text(*driver.cuda)
                                                          : driver.version;
    Process process(log);
    process.death.exception = trial.exception;
    // The files of this machine may list GPUs that this job was not given.
    if (device.capability != 0)
      std::erase_if(finished.faults, [](const Fault& fault) {
        return fault.stops_device && !fault.is_error() && fault.code == Code::no_device_code;
      });
    for (Fault& fault : device_faults_of_run(process, accelerators)) {
      apply_ignores(log.policy.ignore, fault);
      add_fault(finished.faults, std::move(fault));
    }
  }
  sort_by_severity(finished.faults);
}

}  // namespace torchguard::tool
