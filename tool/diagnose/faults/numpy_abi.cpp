// A module gets NumPy's C API from Python as it is imported, so the loader never sees a mismatch. The string
// constants in the module show what it was built against:
//
//   built against NumPy 1    It asks for the API under a name that NumPy 2 refuses.
//   Cython and NumPy 1       `cimport numpy` checks the size of NumPy's types, even if the API is never used.
//   pybind11 before 2.12     It gets the API of NumPy 2, and then reads arrays wrongly with no error.
//   built against NumPy 2    The message that it would raise names the oldest NumPy that it works with.
//
// torch only warns as it is imported, and fails at the first array.
#include "installs/catalogue.hpp"
#include "installs/versions.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/rebuild.hpp"
#include "tool/world/modules.hpp"

namespace torchguard::tool {
namespace {

struct NumpyMismatch {
  std::string built_for;  // "NumPy 1"
  std::string releases;   // of NumPy that it works with
  bool fails = true;      // false if it imports, and then misreads arrays
};

const installs::Package* installed_numpy(const World& world) {
  return world.is_python() ? installs::find_package("numpy", world.installs()) : nullptr;
}

bool is_numpy_2(const std::string& version) { return installs::satisfies(version, ">=2.0.0.dev0") == true; }

// A step within NumPy 1 must not bring NumPy 2, which the other modules may not be built for.
NumpyMismatch needs_at_least(const std::string& least) {
  std::string releases = ">=" + least;
  if (!is_numpy_2(least)) releases += ",<2";
  return {"NumPy " + least + " or later", releases};
}

std::optional<NumpyMismatch> numpy_mismatch_of(Process& process, const std::string& path,
                                               const installs::Package& numpy) {
  if (base::contains(path, "/lib-dynload/") || base::import_name(path) == "numpy") return std::nullopt;
  // Searching a file is slow. Only these calls can get NumPy's API, or start one of Cython's modules.
  const loader::LibraryFile& library = process.library(path);
  if (!library.refers_to("PyCapsule_GetPointer") && !library.refers_to("PyImport_AddModule"))
    return std::nullopt;
  const auto constant = [&](const std::string& start) {
    return process.world.disk().constant_in(process.world.located(path), library, start);
  };
  const std::string lead = "module was compiled against NumPy C-API version 0x%x (NumPy ";
  if (const std::string message = constant(lead); !message.empty()) {
    const std::string least = message.substr(lead.size(), message.find(')') - lead.size());
    if (installs::satisfies(numpy.version, "<" + least) == true) return needs_at_least(least);
    return std::nullopt;
  }
  if (!is_numpy_2(numpy.version) || constant("numpy.core.").empty() || !constant("numpy._core").empty())
    return std::nullopt;
  if (!constant("numpy.core._multiarray_umath").empty() ||
      !constant("module compiled against ABI version").empty())
    return NumpyMismatch{"NumPy 1", "<2"};
  if (!constant("numpy.core.umath failed to import").empty() &&
      !constant("size changed, may indicate").empty())
    return NumpyMismatch{"NumPy 1", "<2"};
  if (constant("numpy.core.multiarray") == "numpy.core.multiarray" &&
      !constant("__pybind11_internals_").empty())
    return NumpyMismatch{"NumPy 1", "<2", false};
  return std::nullopt;
}

// Changing NumPy's release is the first fix, unless other packages would have to change with it.
void add_numpy_fixes(Process& process, const installs::Package* package, const NumpyMismatch& mismatch,
                     Fault& fault) {
  const installs::Package& numpy = *installed_numpy(process.world);
  const ReleaseChange move =
      change_releases(process, numpy, {installs::releases_of("numpy", mismatch.releases)});
  std::optional<Fix> own = rebuild_if_built_here(process, package, fault.culprit);
  const bool is_built_here = own.has_value();
  if (!own && mismatch.releases == "<2") own = upgrade(process, package);
  if (move.fix) fault.fixes.push_back(*move.fix);
  if (!move.others.empty())
    fault.explain("numpy" + mismatch.releases + " does not go with " + move.others[0]->label() + ".");
  const bool own_comes_first = own && (is_built_here || !mismatch.fails || !move.others.empty());
  fault.fixes.insert(own_comes_first ? fault.fixes.begin() : fault.fixes.end(),
                     own.value_or(advice("install a release of it that was built for " + numpy.label())));
}

Fault numpy_fault(Process& process, const installs::Package* package, const std::string& file,
                  const NumpyMismatch& mismatch) {
  const installs::Package& numpy = *installed_numpy(process.world);
  const std::string who =
      package != nullptr && !package->version.empty() ? package->label() : base::base_name(file);
  Fault fault{Code::version_mismatch, kNonFatal,
              who + " was built for " + mismatch.built_for + ", and " + numpy.label() + " is installed",
              shown(file)};
  fault.is_incompatible = true;
  fault.cause = "the NumPy of " + who;
  fault.details = {{file.ends_with(".py") ? "failed in" : "library", fault.culprit}, {"numpy", numpy.home}};
  fault.files = {main_module_of(numpy)};
  if (package != nullptr && package != process.world.torch().package) add_other_releases(*package, fault);
  // Going back to NumPy 1 affects every package, so `repair` first tries the releases of the one at fault.
  if (mismatch.releases != "<2") add_other_releases(numpy, fault);
  if (!mismatch.fails)
    fault.explain(
        "It loads, but pybind11 before 2.12 can read the arrays of NumPy 2 wrongly, with no error.");
  if (process.world.is_torch_file(file))
    fault.explain("torch can be imported, but cannot turn an array into a tensor or back.");
  add_numpy_fixes(process, package, mismatch, fault);
  return fault;
}

// torch and pyarrow keep their Python side in a library that their modules share.
bool is_python_library(const std::string& path) { return base::contains(base::base_name(path), "_python"); }

// Without an exception to go by, the mismatch is taken to be why a failed run failed.
bool has_ended_the_run(Process& process, const std::string& path) {
  const std::string& exception = process.death.exception;
  if (exception.empty()) return process.has_failed() && !process.world.is_torch_file(path);
  return base::matches_any(installs::catalogue().numpy_symptoms, exception_messages(exception));
}

// One fault for each affected file. They are copies of the first, since working out the fixes is slow.
void add_numpy_faults_of(Process& process, const NativePackage& package, const installs::Package& numpy,
                         Faults& faults) {
  MaybeFault first;
  for (const NativeFile* file : package.files) {
    if (!file->is_usable() || file->site.empty()) continue;
    const bool is_module = file->role == FileRole::module;
    if (!is_module && !is_python_library(file->path)) continue;
    const std::optional<NumpyMismatch> mismatch = numpy_mismatch_of(process, file->path, numpy);
    if (!mismatch) continue;
    if (!first)
      first =
          completed(process, numpy_fault(process, process.distribution(file->path), file->path, *mismatch));
    Fault& fault = faults.emplace_back(*first);
    fault.facts = when(mismatch->fails && is_module, kCannotLoad);
    fault.package = package.id();
    fault.affects = {file->path};
  }
}

}  // namespace

Faults numpy_abi(Process& process) {
  Faults faults;
  const installs::Package* numpy = installed_numpy(process.world);
  if (numpy == nullptr) return faults;
  std::set<std::string> seen;
  for (const trace::Object* object : process.log.libraries()) {
    const std::string& path = object->path;
    if (!(object->opened || is_python_library(path)) || !process.has(path)) continue;
    const std::optional<NumpyMismatch> mismatch = numpy_mismatch_of(process, path, *numpy);
    if (!mismatch || !seen.insert(process.label_of(path)).second) continue;
    faults.push_back(numpy_fault(process, process.distribution(path), path, *mismatch));
    faults.back().facts = when(mismatch->fails && has_ended_the_run(process, path), kFatal);
  }
  return faults;
}

Faults modules_for_other_numpys(Process& process, const Inventory& inventory) {
  Faults faults;
  const installs::Package* numpy = installed_numpy(process.world);
  if (numpy == nullptr) return faults;
  for (const NativePackage* package : inventory.chosen()) {
    add_numpy_faults_of(process, *package, *numpy, faults);
    process.world.files().drop_unused();
  }
  return faults;
}

// A module may have none of those strings, and then only its exception tells.
MaybeFault numpy_symptom(const FailedImport& failure) {
  const installs::Package* numpy = installed_numpy(failure.world);
  const auto step = std::ranges::find_if(
      failure.steps, [&](const FailedImport::PackageFrame& one) { return one.package != numpy; });
  const bool is_an_import = step != failure.steps.end() && step->frame.function == "<module>";
  if (numpy == nullptr || !is_an_import ||
      !base::matches_any(installs::catalogue().numpy_symptoms, failure.messages))
    return std::nullopt;
  NumpyMismatch mismatch{"a later NumPy", ">" + numpy->version};
  if (is_numpy_2(numpy->version)) mismatch = {"NumPy 1", "<2"};
  Fault fault = numpy_fault(failure.process, step->package, step->frame.file, mismatch);
  fault.facts = kFatal;
  return fault;
}

}  // namespace torchguard::tool
