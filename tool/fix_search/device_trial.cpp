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
  if (setup.launcher.empty()) return std::nullopt;
  return run_as_the_user_would(setup, false).device;
}

// Checks the libraries of one process against the driver and the GPU that `device` reports.
void add_device_faults(const trace::Log& log, const std::string& exception, DeviceResult& device,
                       Faults& faults) {
  Accelerators accelerators = accelerators_of(log);
  if (accelerators.drivers.empty()) return;
  installs::Driver& driver = accelerators.drivers[0];
  if (device.cuda != 0) driver.cuda = {device.cuda / 1000, device.cuda % 1000 / 10};
  device.driver = driver.version;
  if (driver.version.empty() && driver.cuda)
    device.driver = "for CUDA " + installs::version_text(*driver.cuda);
  if (device.capability != 0) {
    accelerators.gpus = {device.capability};
    // The files of this machine may list GPUs that this job was not given.
    std::erase_if(faults, [](const Fault& fault) {
      return fault.stops_device && !fault.is_error() && fault.code == Code::no_device_code;
    });
  }
  Process process(log);
  process.death.exception = exception;
  for (Fault& fault : device_faults_of_run(process, accelerators)) {
    apply_ignores(log.policy.ignore, fault);
    add_fault(faults, std::move(fault));
  }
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
  for (size_t i = 0; i < std::min(finished.logs.size(), kMostLogs); ++i)
    add_device_faults(trace::read_log(finished.logs[i]), trial.exception, *trial.device, finished.faults);
  sort_by_severity(finished.faults);
}

}  // namespace torchguard::tool
