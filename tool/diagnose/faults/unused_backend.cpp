// A back end of torch registers itself as it loads, and no symbol of it is referred to. So a linker with
// --as-needed leaves it out, and the program finds no device.
#include "base/files.hpp"
#include "installs/catalogue.hpp"
#include "installs/guard_facts.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {

MaybeFault unused_backend(Process& process) {
  Strings loaded;
  std::string home;
  for (const trace::Object* object : process.log.libraries()) {
    loaded.push_back(base::library_stem(object->path));
    if (base::matches_any(installs::guard_facts().torch_cores, base::base_name(object->path)))
      home = base::directory_name(object->path);
  }
  if (home.empty() || process.world.is_python() || !process.world.is_here()) return std::nullopt;
  for (const std::string& file : base::expand_glob(base::escape_glob(home) + "/libtorch_*.so")) {
    const installs::Family& family = installs::family_of(file);
    if (family.kind != installs::Kind::torch_backend) continue;
    if (base::includes(loaded, base::library_stem(file))) return std::nullopt;
    Fault fault{Code::missing_library, kWeaklySuspected,
                "torch's " + family.product + " back end is installed, and was not loaded", shown(file)};
    fault.add_file("it is at", file);
    fault.explain(
        "A linker with --as-needed leaves it out, since the program refers to none of its symbols.");
    fault.fixes = {preload(process, {file}), advice("link the program with -Wl,--no-as-needed -ltorch")};
    std::erase_if(fault.fixes, [](const Fix& fix) { return fix.empty(); });
    return fault;
  }
  return std::nullopt;
}

}  // namespace torchguard::tool
