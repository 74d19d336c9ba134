// Two packages disagree about an interface that the loader never checks, so the load itself succeeds.
//
//   torch     A package's metadata rules out the installed version.
//   NumPy     A module built against NumPy 1 asks for its C API under a name that NumPy 2 refuses.
//   pybind11  Modules share their classes only if the tag of pybind11's internals is the same. Most never
//             need to, so a difference counts only when a module's import is what failed.
#include <cstring>
#include <mutex>

#include "base/paths.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/diagnose/cures/install_commands.hpp"
#include "installs/versions.hpp"

namespace torchguard::diagnose {
namespace {

// The first string constant of a library that starts so, or "". Many logs name the same files.
std::string constant_in(Evidence& evidence, const std::string& path, const std::string& start) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::string>, std::string> known;
  const std::lock_guard lock(mutex);
  const auto [entry, fresh] = known.try_emplace({evidence.located(path), start});
  if (fresh) entry->second = evidence.library(path).constant_starting(start);
  return entry->second;
}

bool takes_capsules(Evidence& evidence, const trace::Object& object) {
  // torch and pyarrow keep their Python side in a library that their modules share.
  const bool may_be_one = object.opened || base::contains(base::base_name(object.path), "_python");
  return may_be_one && !base::contains(object.path, "/lib-dynload/") && evidence.has(object.path) &&
         evidence.library(object.path).refers_to("PyCapsule_GetPointer");
}

std::string label_of(Evidence& evidence, const std::string& path) {
  const installs::Package* package = evidence.distribution(path);
  return package != nullptr && !package->version.empty() ? package->label() : base::base_name(path);
}

std::string one_that_needs_numpy_2(Evidence& evidence) {
  constexpr const char* kLastOfNumpy1 = "1.26.4";
  for (const std::string& site : evidence.sites()) {
    for (const installs::Package& package : installs::Site::at(site).packages()) {
      for (const installs::Requirement& wanted :
           installs::requirements_of(package, evidence.marker_facts())) {
        if (wanted.name == "numpy" && installs::satisfies(kLastOfNumpy1, wanted.specifier) == false &&
            installs::satisfies(installs::find_package("numpy", evidence.sites())->version,
                                wanted.specifier) == true)
          return package.label();
      }
    }
  }
  return "";
}

}  // namespace

std::vector<trace::Finding> unmet_torch_version(Evidence& evidence) {
  std::vector<trace::Finding> findings;
  std::vector<const installs::Package*> seen;
  for (const trace::Object* object : evidence.log.libraries()) {
    const auto is_torch = [](const std::string& name) {
      return installs::family_of(name).kind == installs::Kind::torch;
    };
    if (std::none_of(object->needed.begin(), object->needed.end(), is_torch) ||
        evidence.is_torch_file(object->path))
      continue;
    const installs::Package* package = evidence.distribution(object->path);
    if (package == nullptr || base::includes(seen, package)) continue;
    seen.push_back(package);
    const std::string wanted = unmet_torch_requirement(evidence, package);
    if (wanted.empty()) continue;
    findings.push_back(
        {trace::Code::version_mismatch, trace::Severity::warning,
         package->label() + " requires " + wanted + ", and " + evidence.torch().label() + " is installed",
         shown(object->path)});
    findings.back().details.push_back(
        {"", "Its libraries load, but torch's C++ interface changes with every release."});
    findings.back().fixes = fit_to_torch(evidence, package, object->path);
  }
  return findings;
}

std::vector<trace::Finding> numpy_abi(Evidence& evidence) {
  std::vector<trace::Finding> findings;
  const installs::Package* numpy =
      evidence.is_python() ? installs::find_package("numpy", evidence.sites()) : nullptr;
  if (numpy == nullptr || !installs::satisfies(numpy->version, ">=2.0.0.dev0").value_or(false))
    return findings;
  base::Strings seen;
  for (const trace::Object* object : evidence.log.libraries()) {
    if (!takes_capsules(evidence, *object) ||
        constant_in(evidence, object->path, "numpy.core._multiarray_umath").empty() ||
        !constant_in(evidence, object->path, "numpy._core").empty())
      continue;
    const std::string who = label_of(evidence, object->path);
    if (base::includes(seen, who) || evidence.distribution(object->path) == numpy) continue;
    seen.push_back(who);
    const bool failed = evidence.log.exit && evidence.log.exit->failed();
    trace::Finding finding{
        trace::Code::version_mismatch, failed ? trace::Severity::error : trace::Severity::warning,
        who + " was built for NumPy 1, and " + numpy->label() + " is installed", shown(object->path)};
    finding.details = {{"library", finding.culprit}, {"numpy", numpy->home}};
    finding.fixes = {upgrade(evidence, evidence.distribution(object->path))
                         .value_or(advice("install a release of it that was built for NumPy 2"))};
    if (const std::string other = one_that_needs_numpy_2(evidence); other.empty()) {
      finding.fixes.insert(finding.fixes.begin(), install_beside(evidence, *numpy, {"numpy<2"}));
    } else {
      finding.details.push_back({"", "Going back to numpy<2 would break " + other + "."});
    }
    findings.push_back(std::move(finding));
  }
  return findings;
}

std::vector<trace::Finding> pybind11_abi(Evidence& evidence) {
  const trace::Log& log = evidence.log;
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
    if (base::library_stem(of_torch) != "libtorch_python" || evidence.is_torch_file(module.path) ||
        !evidence.has(module.path) || !evidence.has(of_torch))
      continue;
    const std::string own = constant_in(evidence, module.path, "__pybind11_internals_");
    const std::string torchs = constant_in(evidence, of_torch, "__pybind11_internals_");
    if (own.empty() || torchs.empty() || own == torchs) continue;
    const bool is_certain =
        base::matches_any(installs::catalogue().torch.pybind11_symptoms, evidence.exception);
    if (!is_certain && !evidence.exception.empty()) continue;
    trace::Finding finding{trace::Code::version_mismatch,
                           is_certain ? trace::Severity::error : trace::Severity::warning,
                           label_of(evidence, module.path) +
                               " cannot see torch's Python classes: it was built with another pybind11 ABI",
                           shown(module.path)};
    finding.details = {{"its tag", own}, {"torch's", torchs}};
    finding.tentative = !is_certain;
    finding.fixes = fit_to_torch(evidence, evidence.distribution(module.path), module.path);
    return {finding};
  }
  return {};
}

}  // namespace torchguard::diagnose
