// A wheel's library is no longer the one that it installed. Two wheels can own one path, as NCCL's for CUDA
// 12 and 13 do, and the later one wins without a word. `pip check` sees nothing.
#include "base/paths.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/install_commands.hpp"

namespace torchguard::diagnose {
namespace {

void describe_overwrite(Evidence& evidence, const installs::RecordedFile& lost, trace::Finding& finding) {
  const installs::Package& now = *installs::owner_of(lost.path);
  const bool by_a_wheel = &now != lost.package;
  finding.summary =
      base::base_name(lost.path) + " of " + lost.package->label() +
      (by_a_wheel ? " was overwritten by " + now.label() : " has changed since it was installed");
  finding.details.insert(finding.details.begin(), {"library", lost.path});
  if (by_a_wheel)
    finding.details.push_back(
        {"",
         "Both wheels own that path. Uninstalling either one removes the file, so reinstall afterwards."});
  finding.fixes.push_back(reinstall(evidence, lost.package));
}

bool is_required_by(Evidence& evidence, const std::string& user, const installs::Package& package) {
  const installs::Package* of_user = evidence.distribution(user);
  return of_user != nullptr && installs::requires_any(*of_user, {package.name}, evidence.marker_facts());
}

}  // namespace

MaybeFinding overwritten_file(const FailedLoad& failure) {
  const loader::LoadError& error = failure.error;
  if (error.kind != loader::ErrorKind::undefined_symbol && error.kind != loader::ErrorKind::missing_version)
    return ruled_out(trace::Code::overwritten_file, "no symbol or version is missing");
  const bool is_symbol = error.kind == loader::ErrorKind::undefined_symbol;
  for (const std::string& path : {is_symbol ? expected_provider(failure) : failure.blamed(),
                                  is_symbol ? failure.blamed() : error.required_by}) {
    const installs::RecordedFile* lost = failure.evidence.owner(path) != nullptr
                                             ? installs::broken_record(failure.evidence.located(path))
                                             : nullptr;
    if (lost == nullptr) continue;
    // Images often have their libraries stripped, so a requirement that is not met says more.
    if (installs::owner_of(lost->path) == lost->package &&
        !unmet_torch_requirement(failure.evidence, failure.evidence.distribution(failure.load.target()))
             .empty())
      continue;
    trace::Finding finding = failure.finding(trace::Code::overwritten_file, path, "", path);
    if (is_symbol) failure.add_missing_symbols(finding);
    describe_overwrite(failure.evidence, *lost, finding);
    return finding;
  }
  return ruled_out(trace::Code::overwritten_file, "the files match their wheels' records, or have none");
}

trace::Finding overwritten_record(Evidence& evidence, const installs::RecordedFile& lost) {
  trace::Finding finding{trace::Code::overwritten_file, trace::Severity::warning, "", lost.path};
  describe_overwrite(evidence, lost, finding);
  return finding;
}

// Two builds of OpenCV also own one path, and either serves. It matters when the loser is the one required.
std::vector<trace::Finding> overwritten_files(Evidence& evidence) {
  std::vector<trace::Finding> findings;
  for (const trace::Object* object : evidence.log.libraries()) {
    if (!evidence.is_here() || base::site_directory(object->path).empty() ||
        installs::records_of(object->path).size() < 2 || evidence.owner(object->path) == nullptr)
      continue;
    const installs::RecordedFile* lost = installs::broken_record(object->path);
    if (lost == nullptr ||
        !is_required_by(evidence, evidence.log.object(object->needed_by).path, *lost->package))
      continue;
    findings.push_back(about_object(evidence.log, trace::Code::overwritten_file, *object, ""));
    describe_overwrite(evidence, *lost, findings.back());
  }
  return findings;
}

}  // namespace torchguard::diagnose
