// A wheel that torch requires is absent or has lost a library, and a system copy loaded instead. That is
// another release, and fails later or not at all.
#include "base/paths.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/remedies.hpp"

namespace torchguard::diagnose {

MaybeFinding failed_stand_in(const FailedLoad& failure) {
  const loader::ErrorKind kind = failure.error.kind;
  if (kind != loader::ErrorKind::undefined_symbol && kind != loader::ErrorKind::missing_version)
    return ruled_out(trace::Code::wrong_library, "no symbol or version is missing");
  const std::string provider =
      kind == loader::ErrorKind::undefined_symbol ? expected_provider(failure) : failure.blamed();
  const Member* member = failure.member(provider);
  if (member == nullptr || !installs::wheel_set_of(provider).empty())
    return ruled_out(trace::Code::wrong_library, "no library stands in for an absent wheel");
  const auto absent = absent_wheels(failure.evidence, member->name, failure.load.target());
  const bool may_be_lost =
      !installs::family_of(member->name).wheel.empty() && base::site_directory(provider).empty();
  if (absent.empty() && !may_be_lost)
    return ruled_out(trace::Code::wrong_library, "no library stands in for an absent wheel");
  trace::Finding finding =
      failure.finding(trace::Code::wrong_library, provider,
                      shown(provider) + " was loaded in place of " +
                          (absent.empty() ? "a wheel's copy that is gone" : "a wheel that is not installed"),
                      provider);
  if (kind == loader::ErrorKind::undefined_symbol) failure.add_missing_symbols(finding);
  if (!absent.empty()) {
    add_absent_wheels(failure.evidence, absent, finding);
  } else if (!add_lost_file(failure.evidence, member->name, finding)) {
    return ruled_out(trace::Code::wrong_library, "no wheel has lost its " + member->name);
  }
  return finding;
}

std::vector<trace::Finding> stand_in_for_wheel(Evidence& evidence) {
  for (const trace::Object* object : evidence.log.libraries()) {
    if (!is_stand_in(evidence, *object)) continue;
    trace::Finding finding =
        about_object(evidence.log, trace::Code::wrong_library, *object,
                     shown(object->path) + " was loaded in place of a wheel that is not installed");
    add_absent_wheels(evidence,
                      absent_wheels(evidence, object->name, evidence.log.object(object->needed_by).path),
                      finding);
    return {finding};
  }
  return {};
}

}  // namespace torchguard::diagnose
