// CUDA and CANN ship stand-ins for linking on machines without a driver. They load, and then every call
// into them fails.
#include "tool/world/likely_directories.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"

namespace torchguard::diagnose {

std::vector<trace::Finding> stub_driver(Evidence& evidence) {
  std::vector<trace::Finding> findings;
  for (const trace::Object* object : evidence.log.libraries()) {
    if (!installs::is_stub_path(object->realpath) && !installs::is_stub_path(object->path)) continue;
    trace::Finding finding =
        about_object(evidence.log, trace::Code::stub_driver, *object,
                     shown(object->path) + " is a stub for linking, not the real library");
    if (object->realpath != shown(object->path)) finding.details.push_back({"real file", object->realpath});
    finding.details.push_back(
        {"", "Every call into it fails, typically with error 34 or with no device found."});
    if (evidence.log.exit && evidence.log.exit->failed()) finding.severity = trace::Severity::error;
    trace::Fix fix = take_off_library_path(evidence, object->path);
    finding.fixes.push_back(
        fix.env.empty()
            ? advice("keep that file off the run-time search path; it is for the linker's -L only")
            : std::move(fix));
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace torchguard::diagnose
