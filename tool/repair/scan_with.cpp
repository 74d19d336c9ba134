// `scan --with WHEEL`: the wheel is unpacked into a staging copy, and that is scanned.
#include <filesystem>
#include "base/files.hpp"
#include "installs/versions.hpp"
#include "installs/wheel_tags.hpp"
#include "tool/common/embedded.hpp"
#include "tool/common/terminal.hpp"
#include "tool/launch/child.hpp"
#include "tool/repair/repair.hpp"
#include "tool/report/report.hpp"
#include "tool/staging/staging_copy.hpp"
#include "tool/world/accelerators.hpp"
#include "tool/world/python.hpp"
#include "trace/json.hpp"

namespace torchguard::tool {
namespace {

struct ScanWithJson {
  bool passed = true;
  Strings wheels;
  std::vector<Reported> findings;
  Strings packages;
  std::vector<JudgedFile> files;
  TORCHGUARD_FIELDS(passed, wheels, findings, packages, files)
};

StagedWheel unpack(const std::string& wheel, const std::string& python, const std::string& stage) {
  if (!wheel.ends_with(".whl") || !base::exists(wheel))
    throw BadInput("--with takes a wheel's file, and " + wheel + " is none");
  const Captured done =
      capture({python,
               {python, "-I", "-S", "-c", std::string(embedded_file("unpack")), wheel, stage},
               environment()});
  if (!done.ending.succeeded()) throw BadInput("cannot unpack " + wheel + ": " + done.cause());
  return StagedWheel(stage);
}

// What an installer would refuse it for.
MaybeFault refusal_of(const std::string& file, const installs::Package& package, const World& world) {
  const trace::ProcessRecord& facts = world.facts();
  std::string objection = installs::objection_to_wheel(
      base::base_name(file), {facts.python, world.interpreter().is_free_threaded, facts.arch, facts.glibc});
  const std::string& python = world.marker_facts().python;
  for (const std::string& wanted : installs::header_values(package, "Requires-Python")) {
    if (objection.empty() && installs::satisfies(python, wanted) == false)
      objection = fmt::format("requires Python {}, and this is {}", wanted, python);
  }
  if (objection.empty()) return std::nullopt;
  Fault fault{Code::version_mismatch, kFatal, base::base_name(file) + " " + objection, base::real_path(file)};
  fault.package = package.id();
  fault.explain("An installer refuses it.");
  fault.fixes.push_back(advice("take the wheel for this Python and this system, or build one here"));
  return fault;
}

// Those of the wheels' own files, and those that they would bring on other packages.
ScanWithJson judge(const ScanWithOptions& options, const std::string& python, const policy::Policy& policy) {
  ProgressLine progress;
  progress.show("making a copy of the environment to put the wheels in");
  StagingCopy copy(python, policy);
  progress.show("scanning it as it is");
  const Scanned before = copy.scan(options.packages);
  Strings sites = interpreter_at(python).site_directories();
  std::erase_if(sites, [&](const std::string& site) { return !base::is_within(site, prefix_of(python)); });
  if (sites.empty()) throw BadInput(python + " has no site directory of its own");
  ScanWithJson result;
  Faults refusals;
  for (const std::string& file : options.wheels) {
    const StagedWheel wheel = unpack(file, python, copy.new_directory());
    if (MaybeFault fault = refusal_of(file, wheel.package(), World::of_python(python, environment())))
      refusals.push_back(*fault);
    copy.put(wheel, base::real_path(sites[0]));
    result.wheels.push_back(wheel.package().label());
  }
  progress.show("scanning it with the wheels");
  Scanned after = copy.scan(options.packages);
  std::erase_if(after.faults, [&](const Fault& fault) {
    return !base::includes(result.wheels, fault.package.label()) &&
           find_fault(before.faults, fault) != nullptr;
  });
  for (Fault& fault : after.faults)  // those are for a wheel that is installed
    std::erase_if(fault.fixes, [](const Fix& fix) { return !fix.all<Install>().empty(); });
  after.faults.insert(after.faults.begin(), refusals.begin(), refusals.end());
  // Whoever asks whether a wheel will work here means on this device.
  for (Fault& fault : after.faults) fault.facts |= when(fault.stops_device, kFatal);
  sort_by_severity(after.faults);
  result.findings = reported(after.faults);
  result.passed = std::ranges::none_of(
      result.findings, [&](const Reported& finding) { return fails_the_gate(finding, options.strict); });
  result.packages = after.packages;
  result.files = after.files;
  return result;
}

}  // namespace

bool scan_with_wheels(const ScanWithOptions& options) {
  name_accelerators(options.devices, options.drivers);
  if (options.wheels.empty()) return scan_environments(options);
  if (!options.root.empty()) throw BadInput("--with cannot be used with --root");
  const std::string python = named_python(options.python);
  if (const std::string objection = objection_to_python(python); !objection.empty())
    throw BadInput(python + " " + objection);
  continue_supervised();
  const ScanWithJson result = judge(options, python, usable_policy(options.policy, prefix_of(python)));
  end_supervision();
  const std::string wheels = base::join(result.wheels, ", ");
  print_report({.title = "scan",
                .kind = Report::Kind::gate,
                .verdict = fmt::format("{}: with {}: {}", result.passed ? "passed" : "FAILED", wheels,
                                       tally(result.findings)),
                .rows = {{"python", python}, {"with", wheels}},
                .findings = result.findings,
                .cases = {{wheels}},
                .is_strict = options.strict,
                .notes = options.notes ? Report::Notes::all : Report::Notes::none,
                .json = trace::to_json(result)},
               options.format);
  return result.passed;
}

}  // namespace torchguard::tool
