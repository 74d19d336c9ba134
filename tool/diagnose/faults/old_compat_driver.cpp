// CUDA's compat directory lets a new toolkit run on an old driver. Ahead of a newer driver it only
// breaks things, with error 803. The version is in the real file's name.
#include <cstring>

#include "base/paths.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"

namespace torchguard::diagnose {

std::vector<trace::Finding> old_compat_driver(Evidence& evidence) {
  for (const trace::Object* object : evidence.log.libraries()) {
    if (!base::matches_any(installs::catalogue().layouts.compat_drivers, object->realpath)) continue;
    for (const std::string& copy :
         evidence.copies_on_path(base::base_name(object->name), evidence.model_of(object->needed_by))) {
      const std::string real = base::real_path(copy);
      if (strverscmp(base::base_name(real).c_str(), base::base_name(object->realpath).c_str()) <= 0) continue;
      trace::Finding finding = about_object(evidence.log, trace::Code::wrong_library, *object,
                                            "the compat driver " + object->realpath + " hides a newer one");
      finding.details.push_back({"right copy", real});
      finding.fixes = ways_to_replace(evidence, object->path, copy);
      finding.fixes.resize(std::min<size_t>(finding.fixes.size(), 1));
      return {finding};
    }
  }
  return {};
}

}  // namespace torchguard::diagnose
