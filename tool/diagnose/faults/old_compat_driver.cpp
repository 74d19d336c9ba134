// CUDA's compat directory lets a new toolkit run on an old driver. Ahead of a newer driver it only
// breaks things, with error 803. The version is in the real file's name.
#include <cstring>

#include "installs/catalogue.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {

Faults old_compat_driver(Process& process) {
  for (const trace::Object* object : process.log.libraries()) {
    if (!base::matches_any(installs::catalogue().layouts.compat_drivers, object->realpath)) continue;
    for (const std::string& copy :
         process.copies_on_path(base::base_name(object->name), process.model_of(object->needed_by))) {
      const std::string real = base::real_path(copy);
      if (strverscmp(base::base_name(real).c_str(), base::base_name(object->realpath).c_str()) <= 0) continue;
      Fault fault = fault_of_object(process.log, Code::wrong_library, *object,
                                    "the compat driver " + object->realpath + " hides a newer one");
      fault.add("right copy", real);
      fault.fixes = ways_to_replace(process, object->path, copy);
      fault.fixes.resize(std::min<size_t>(fault.fixes.size(), 1));
      return {fault};
    }
  }
  return {};
}

}  // namespace torchguard::tool
