// Two packages disagree about an interface that the loader never checks, so the load itself succeeds.
//
//   torch     A package's metadata rules out the installed version.
//   NumPy     A module built against NumPy 1 asks for its C API under a name that NumPy 2 refuses. One built
//             with pybind11 before 2.12 gets it, and then reads arrays wrongly with no error.
//   pybind11  Modules share their classes only if the tag of pybind11's internals is the same. Most never
//             need to, so a difference counts only when a module's import is what failed.
#include "installs/catalogue.hpp"
#include "installs/versions.hpp"
#include "tool/diagnose/cures/fit_to_torch.hpp"
#include "tool/diagnose/cures/install_commands.hpp"
#include "tool/diagnose/fault.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {
namespace {

std::string constant_in(Process& process, const std::string& path, const std::string& start) {
  return process.world.disk().constant_in(process.world.located(path), process.library(path), start);
}

bool takes_capsules(Process& process, const trace::Object& object) {
  // torch and pyarrow keep their Python side in a library that their modules share.
  const bool may_be_one = object.opened || base::contains(base::base_name(object.path), "_python");
  return may_be_one && !base::contains(object.path, "/lib-dynload/") && process.has(object.path) &&
         process.library(object.path).refers_to("PyCapsule_GetPointer");
}

std::string one_that_needs_numpy_2(Process& process) {
  constexpr const char* kLastOfNumpy1 = "1.26.4";
  for (const installs::Site* site : process.world.installs()) {
    for (const installs::Package& package : site->packages()) {
      for (const installs::Requirement& wanted :
           installs::requirements_of(package, process.world.marker_facts())) {
        if (wanted.name == "numpy" && installs::satisfies(kLastOfNumpy1, wanted.specifier) == false &&
            installs::satisfies(installs::find_package("numpy", process.world.installs())->version,
                                wanted.specifier) == true)
          return package.label();
      }
    }
  }
  return "";
}

}  // namespace

Faults unmet_torch_version(Process& process) {
  Faults faults;
  std::vector<const installs::Package*> seen;
  for (const trace::Object* object : process.log.libraries()) {
    if (std::ranges::none_of(object->needed, is_torch_library) || process.world.is_torch_file(object->path))
      continue;
    const installs::Package* package = process.distribution(object->path);
    if (package == nullptr || base::includes(seen, package)) continue;
    seen.push_back(package);
    const std::string wanted = unmet_torch_requirement(process, package);
    if (wanted.empty()) continue;
    faults.push_back({Code::version_mismatch, kUnsound,
                      package->label() + " requires " + wanted + ", and " + process.world.torch().label() +
                          " is installed",
                      shown(object->path)});
    faults.back().is_misfit = true;
    faults.back().explain("Its libraries load, but torch's C++ interface changes with every release.");
    faults.back().cures = fit_to_torch(process, package, object->path);
  }
  return faults;
}

Faults numpy_abi(Process& process) {
  Faults faults;
  const installs::Package* numpy =
      process.world.is_python() ? installs::find_package("numpy", process.world.installs()) : nullptr;
  if (numpy == nullptr || !installs::satisfies(numpy->version, ">=2.0.0.dev0").value_or(false)) return faults;
  Strings seen;
  for (const trace::Object* object : process.log.libraries()) {
    const auto constant = [&](const char* start) { return constant_in(process, object->path, start); };
    if (!takes_capsules(process, *object)) continue;
    const bool is_refused = !constant("numpy.core._multiarray_umath").empty();
    const bool misreads = !is_refused && constant("numpy.core.multiarray") == "numpy.core.multiarray" &&
                          !constant("__pybind11_internals_").empty();
    if (!(is_refused || misreads) || !constant("numpy._core").empty()) continue;
    const std::string who = process.label_of(object->path);
    if (base::includes(seen, who) || process.distribution(object->path) == numpy) continue;
    seen.push_back(who);

    Fault fault{Code::version_mismatch, when(is_refused && process.has_failed(), kFatal),
                who + " was built for NumPy 1, and " + numpy->label() + " is installed", shown(object->path)};
    fault.is_misfit = true;
    fault.cause = "the NumPy of " + who;
    fault.details = {{"library", fault.culprit}, {"numpy", numpy->home}};
    if (misreads)
      fault.explain(
          "It loads, but pybind11 before 2.12 can read the arrays of NumPy 2 wrongly, with no error.");
    fault.cures = {upgrade(process, process.distribution(object->path))
                       .value_or(advice("install a release of it that was built for NumPy 2"))};
    if (const std::string other = one_that_needs_numpy_2(process); other.empty()) {
      fault.cures.insert(misreads ? fault.cures.end() : fault.cures.begin(),
                         install_beside(process, *numpy, {installs::releases_of("numpy", "<2")}));
    } else {
      fault.explain("Going back to numpy<2 would break " + other + ".");
    }
    faults.push_back(std::move(fault));
  }
  return faults;
}

Faults pybind11_abi(Process& process) {
  const trace::Log& log = process.log;
  const auto is_module = [&](const trace::Lookup& lookup) {
    return lookup.symbol.starts_with("PyInit_") &&
           !base::contains(log.object(lookup.provider).path, "/lib-dynload/");
  };
  const auto last = std::find_if(log.lookups.rbegin(), log.lookups.rend(), is_module);
  if (!log.exit || !log.exit->failed() || last == log.lookups.rend() || last->id != log.exit->last_event)
    return {};
  const trace::Object& module = log.object(last->provider);
  for (const trace::ObjectId id : module.needs) {
    const std::string& of_torch = log.object(id).path;
    if (base::library_stem(of_torch) != "libtorch_python" || process.world.is_torch_file(module.path) ||
        !process.has(module.path) || !process.has(of_torch))
      continue;
    const std::string own = constant_in(process, module.path, "__pybind11_internals_");
    const std::string torchs = constant_in(process, of_torch, "__pybind11_internals_");
    if (own.empty() || torchs.empty() || own == torchs) continue;
    const bool is_certain =
        base::matches_any(installs::catalogue().torch.pybind11_symptoms, process.death.exception);
    if (!is_certain && !process.death.exception.empty()) continue;
    Fault fault{Code::version_mismatch, is_certain ? kFatal : kSuspected,
                process.label_of(module.path) +
                    " cannot see torch's Python classes: it was built with another pybind11 ABI",
                shown(module.path)};
    fault.details = {{"its tag", own}, {"torch's", torchs}};
    fault.is_misfit = true;
    fault.cures = fit_to_torch(process, process.distribution(module.path), module.path);
    return {fault};
  }
  return {};
}

}  // namespace torchguard::tool
