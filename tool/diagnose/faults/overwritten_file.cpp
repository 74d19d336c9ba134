// A wheel's library is not the one that it installed. Two wheels can own one path, as NCCL's for CUDA
// 12 and 13 do, and the later one wins without a word. `pip check` sees nothing.
#include "installs/versions.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/fit_to_torch.hpp"

namespace torchguard::tool {
namespace {

void describe_overwrite(Process& process, const installs::RecordedFile& lost, Fault& fault) {
  const installs::Package& owner = *process.world.disk().installed.owner_of(lost.path);
  fault.summary = base::base_name(lost.path) + " of " + lost.package->label();
  fault.details.insert(fault.details.begin(), {"library", lost.path});
  if (&owner == lost.package) {
    fault.summary += " has changed since it was installed";
  } else {
    fault.summary += " was overwritten by " + owner.label();
    fault.explain(
        "Both wheels own that path. Uninstalling either one removes the file, so reinstall afterwards.");
  }
  fault.cause = files_of(*lost.package);
  fault.fixes.push_back(reinstall(process, lost.package));
}

// Whether `one` is the wheel to keep, of two that own the same file. This is a strict order, so that
// reinstalling the preferred wheel does not make the other one a fault.
bool is_preferred(Process& process, const installs::Package& one, const installs::Package& other) {
  const World& world = process.world;
  const auto rank = [&](const installs::Package& package) {
    return std::pair(conflicting_torch_dependency(process, package) == nullptr,
                     !installs::needs_for(package.name, world.installs(), world.marker_facts()).empty());
  };
  if (rank(one) != rank(other)) return rank(one) > rank(other);
  return installs::satisfies(one.version, ">" + other.version) == true;
}

bool is_whole(const installs::Package& package) {
  return package.site != nullptr && std::ranges::none_of(package.site->libraries(), [&](const auto& entry) {
           return entry.second.package == &package && !entry.second.is_intact(false);
         });
}

// Whether `later` is another flavour that can replace `earlier`, as OpenCV without a window system can
// replace OpenCV with one. A wheel for another CUDA than torch's cannot.
bool serves_for(Process& process, const installs::Package& later, const installs::Package& earlier) {
  return is_whole(later) && conflicting_torch_dependency(process, later) == nullptr &&
         (later.version == earlier.version || !is_preferred(process, earlier, later));
}

bool is_required_by(Process& process, const std::string& user, const installs::Package& package) {
  const installs::Package* of_user = process.distribution(user);
  return of_user != nullptr && installs::requires_any(*of_user, {package.name}, process.world.marker_facts());
}

}  // namespace

MaybeFault overwritten_file(const FailedLoad& failure) {
  Process& process = failure.process;
  const loader::LoadError& error = failure.error;
  if (error.kind != loader::ErrorKind::undefined_symbol && error.kind != loader::ErrorKind::missing_version)
    return ruled_out(Code::overwritten_file, "no symbol or version is missing");
  const bool is_symbol = error.kind == loader::ErrorKind::undefined_symbol;
  const std::string provider = is_symbol ? expected_provider(failure) : failure.blamed();
  const std::string user = is_symbol ? failure.blamed() : error.required_by;
  for (const std::string& path : {provider, user}) {
    if (process.owner(path) == nullptr) continue;
    const installs::RecordedFile* lost =
        process.world.disk().installed.broken_record(process.world.located(path));
    if (lost == nullptr) continue;
    // Images often have their libraries stripped, so a requirement that is not met says more.
    if (process.world.disk().installed.owner_of(lost->path) == lost->package &&
        !unmet_torch_requirement(process, process.distribution(failure.load.target())).empty())
      continue;
    Fault fault = fault_of(failure, Code::overwritten_file, path, "", path);
    if (is_symbol) add_missing_symbols(failure, fault);
    describe_overwrite(process, *lost, fault);
    return fault;
  }
  return ruled_out(Code::overwritten_file, "the files match their wheels' records, or have none");
}

Faults changed_files(Process& process, const Inventory& inventory) {
  Faults faults;
  for (const auto& [path, record] : inventory.records()) {
    const NativeFile* file = inventory.at(path);
    const installs::Package& package = *record->package;
    // A damaged file has a fault of its own.
    if (file == nullptr || !file->is_usable() ||
        (package.site->libraries().count(record->path) < 2 && record->is_intact(false)) ||
        process.world.disk().installed.broken_record(path) != record || !installs::is_current(package))
      continue;
    const installs::Package* winner = file->package->installed;
    const std::string what = "has replaced that of " + package.label();
    if (winner != nullptr && winner == conflicting_torch_dependency(process, package)) {
      faults.push_back(note_on_file(*file, Code::overwritten_file, path, what, "torch needs this copy"));
    } else if (winner != nullptr && winner != &package &&
               (file->role == FileRole::module || serves_for(process, *winner, package))) {
      faults.push_back(note_on_file(*file, Code::overwritten_file, path, what, "either serves"));
    } else {
      Fault fault{.code = Code::overwritten_file,
                  .culprit = record->path,
                  .package = package.id(),
                  .affects = {path}};
      describe_overwrite(process, *record, fault);
      faults.push_back(completed(process, std::move(fault)));
    }
  }
  return faults;
}

// Two builds of OpenCV also own one path, and either serves. An overwrite matters only when the user of the
// library requires the wheel whose copy was lost.
Faults overwritten_files(Process& process) {
  Faults faults;
  for (const trace::Object* object : process.log.libraries()) {
    if (!process.world.is_here() || base::site_directory(object->path).empty() ||
        process.world.disk().installed.records_of(object->path).size() < 2 ||
        process.owner(object->path) == nullptr)
      continue;
    const installs::RecordedFile* lost = process.world.disk().installed.broken_record(object->path);
    if (lost == nullptr ||
        !is_required_by(process, process.log.object(object->needed_by).path, *lost->package) ||
        !is_preferred(process, *lost->package, *process.owner(object->path)))
      continue;
    faults.push_back(fault_of_object(process.log, Code::overwritten_file, *object, ""));
    describe_overwrite(process, *lost, faults.back());
  }
  return faults;
}

}  // namespace torchguard::tool
