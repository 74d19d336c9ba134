// Two packages disagree about an interface that the loader never checks, so the load itself succeeds.
//
//   torch     A package's metadata rules out the installed version.
//   pybind11  Modules share their classes only if the tag of pybind11's internals is the same. Most never
//             need to, so a difference counts only when a module's import is what failed.
#include "installs/catalogue.hpp"
#include "tool/diagnose/fault.hpp"
#include "tool/diagnose/fixes/fit_to_torch.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {
namespace {

std::string constant_in(Process& process, const std::string& path, const std::string& start) {
  return process.world.disk().constant_in(process.world.located(path), process.library(path), start);
}

// libtorch_python, which has torch's Python classes. A module can take them as arguments without linking it.
const trace::Object* torchs_python_library(const trace::Log& log) {
  for (const trace::Object* object : log.libraries()) {
    if (base::library_stem(object->path) == "libtorch_python") return object;
  }
  return nullptr;
}

// The module whose import was the last event before the process failed, or null.
const trace::Object* module_imported_last(const trace::Log& log) {
  const auto is_module = [&](const trace::Lookup& lookup) {
    return lookup.symbol.starts_with("PyInit_") &&
           !base::contains(log.object(lookup.provider).path, "/lib-dynload/");
  };
  const auto last = std::find_if(log.lookups.rbegin(), log.lookups.rend(), is_module);
  if (!log.exit || !log.exit->failed() || last == log.lookups.rend() || last->id != log.exit->last_event)
    return nullptr;
  return &log.object(last->provider);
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
    faults.push_back({Code::version_mismatch, kNonFatal,
                      package->label() + " requires " + wanted + ", and " + process.world.torch().label() +
                          " is installed",
                      shown(object->path)});
    faults.back().is_incompatible = true;
    faults.back().explain("Its libraries load, but torch's C++ interface changes with every release.");
    faults.back().fixes = fit_to_torch(process, package, object->path);
  }
  return faults;
}

Faults pybind11_abi(Process& process) {
  const trace::Object* last = module_imported_last(process.log);
  if (last == nullptr) return {};
  const trace::Object& module = *last;
  const trace::Object* of_torch = torchs_python_library(process.log);
  if (of_torch == nullptr || process.world.is_torch_file(module.path) || !process.has(module.path) ||
      !process.has(of_torch->path))
    return {};

  const installs::Catalogue::TorchFacts& known = installs::catalogue().torch;
  const std::string& exception = process.death.exception;
  const bool is_certain = base::matches_any(known.pybind11_symptoms, exception);
  const auto is_quoted = [&](const std::string& space) {
    return base::glob_match("*[!a-z_]" + space + "::*", exception);
  };
  const bool uses_torch = std::ranges::any_of(module.needed, is_torch_library) ||
                          std::ranges::any_of(known.namespaces, is_quoted);
  const bool is_suspect = exception.empty() && base::includes(module.needs, of_torch->id);
  if (!(is_certain && uses_torch) && !is_suspect) return {};
  const std::string own = constant_in(process, module.path, "__pybind11_internals_");
  const std::string torchs = constant_in(process, of_torch->path, "__pybind11_internals_");
  if (own.empty() || torchs.empty() || own == torchs) return {};

  Fault fault{Code::version_mismatch, is_certain ? kFatal : kSuspected,
              process.label_of(module.path) +
                  " cannot see torch's Python classes: it was built with another pybind11 ABI",
              shown(module.path)};
  fault.details = {{"its tag", own}, {"torch's", torchs}};
  fault.is_incompatible = true;
  fault.fixes = fit_to_torch(process, process.distribution(module.path), module.path);
  return {fault};
}

}  // namespace torchguard::tool
