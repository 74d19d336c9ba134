// A wheel that torch requires is absent or has lost a library, and a system copy loaded instead. That is
// another release, and fails later or not at all.
#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/missing_library_fixes.hpp"

namespace torchguard::tool {

MaybeFault failed_stand_in(const FailedLoad& failure) {
  const loader::ErrorKind kind = failure.error.kind;
  if (kind != loader::ErrorKind::undefined_symbol && kind != loader::ErrorKind::missing_version)
    return ruled_out(Code::wrong_library, "no symbol or version is missing");
  const std::string provider =
      kind == loader::ErrorKind::undefined_symbol ? expected_provider(failure) : failure.blamed();
  const Member* member = failure.member(provider);
  if (member == nullptr || !installs::wheel_set_of(provider).empty())
    return ruled_out(Code::wrong_library, "no library stands in for an absent wheel");
  const auto absent = absent_wheels(failure.process, member->name, failure.load.target());
  const installs::Package* owner = failure.process.distribution(provider);
  if (owner != nullptr && std::ranges::count(absent, owner, &installs::Need::installed) > 0)
    return ruled_out(Code::wrong_library, "it is the required wheel's own copy, of another release");
  const bool may_be_lost =
      !installs::family_of(member->name).wheel.empty() && base::site_directory(provider).empty();
  if (absent.empty() && !may_be_lost)
    return ruled_out(Code::wrong_library, "no library stands in for an absent wheel");
  const char* intended = absent.empty() ? "a wheel's copy that is gone" : "a wheel that is not installed";
  Fault fault = fault_of(failure, Code::wrong_library, provider,
                         shown(provider) + " was loaded in place of " + intended, provider);
  if (kind == loader::ErrorKind::undefined_symbol) add_missing_symbols(failure, fault);
  if (!absent.empty()) {
    add_absent_wheels(failure.process, absent, fault);
  } else if (!add_lost_file(failure.process, member->name, fault)) {
    return ruled_out(Code::wrong_library, "no wheel has lost its " + member->name);
  }
  return fault;
}

Faults stand_in_for_wheel(Process& process) {
  for (const trace::Object* object : process.log.libraries()) {
    if (!is_stand_in(process, *object)) continue;
    Fault fault =
        fault_of_object(process.log, Code::wrong_library, *object,
                        shown(object->path) + " was loaded in place of a wheel that is not installed");
    add_absent_wheels(
        process, absent_wheels(process, object->name, process.log.object(object->needed_by).path), fault);
    return {fault};
  }
  return {};
}

}  // namespace torchguard::tool
