// CUDA and CANN ship stand-ins for linking on machines without a driver. They load, and then every call
// into them fails.
#include "installs/catalogue.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {

Faults stub_driver(Process& process) {
  Faults faults;
  for (const trace::Object* object : process.log.libraries()) {
    if (!installs::is_stub_path(object->realpath) && !installs::is_stub_path(object->path)) continue;
    Fault fault = fault_of_object(process.log, Code::stub_driver, *object,
                                  shown(object->path) + " is a stub for linking, not the real library");
    if (object->realpath != shown(object->path)) fault.add("real file", object->realpath);
    fault.explain("Every call into it fails, typically with error 34 or with no device found.");
    if (process.has_failed()) fault.facts |= kFatal;
    Fix fix = take_off_library_path(process, object->path);
    if (fix.empty())
      fix = advice("keep that file off the run-time search path; it is for the linker's -L only");
    fault.fixes.push_back(std::move(fix));
    faults.push_back(std::move(fault));
  }
  return faults;
}

}  // namespace torchguard::tool
