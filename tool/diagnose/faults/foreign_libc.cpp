// A file belongs with another C library. One that needs libc.musl-* was built for Alpine. One that needs
// GLIBC_PRIVATE is itself a part of glibc, and works only with the release that it came from.
#include "base/paths.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/diagnose/cures/install_commands.hpp"
#include "tool/process/replay.hpp"

namespace torchguard::diagnose {
namespace {

trace::Finding built_for_musl(const FailedLoad& failure, const std::string& user, const std::string& needed) {
  trace::Finding finding =
      failure.finding(trace::Code::version_mismatch, user,
                      shown(user) + " was built for musl, and this system has glibc", user);
  finding.details.push_back({"not found", needed});
  const installs::Package* package = failure.evidence.owner(user);
  // The installer picks the wheel that fits the system.
  if (package != nullptr && package->is_wheel() && installs::index_of(*package))
    finding.fixes.push_back(reinstall(failure.evidence, package));
  finding.fixes.push_back(advice(
      "use its manylinux build, or build it here; installing musl would put two C libraries in one process"));
  return finding;
}

trace::Finding part_of_another_glibc(const FailedLoad& failure, const std::string& part) {
  Evidence& evidence = failure.evidence;
  trace::Finding finding = failure.finding(
      trace::Code::wrong_library, part,
      shown(part) + " is a part of another glibc than this system's " + failure.log.process.glibc, part);
  const Member* member = failure.member(part);
  for (const std::string& directory : failure.log.process.loader.default_directories) {
    const std::string own = directory + base::base_name(member != nullptr ? member->name : part);
    if (!base::exists(own) || base::same_file(own, part)) continue;
    add_file(finding, "right copy", own);
    finding.fixes = that_work(evidence, failure.load, ways_to_replace(evidence, part, own), part);
    break;
  }
  finding.fixes.push_back(advice("remove that copy: no package should bring a part of glibc along"));
  return finding;
}

}  // namespace

MaybeFinding foreign_libc(const FailedLoad& failure) {
  for (const Member* member : failure.missing()) {
    if (member->needed_by >= 0 && installs::family_of(member->name).kind == installs::Kind::musl)
      return built_for_musl(failure, failure.members[member->needed_by].path, member->name);
  }
  const std::string user = failure.error.required_by.empty() ? failure.blamed() : failure.error.required_by;
  const auto is_systems = [&](const std::string& directory) {
    return base::same_file(directory, base::directory_name(user));
  };
  const base::Strings& system = failure.log.process.loader.default_directories;
  if (failure.error.version == "GLIBC_PRIVATE" && std::none_of(system.begin(), system.end(), is_systems))
    return part_of_another_glibc(failure, user);
  return ruled_out(trace::Code::version_mismatch, "nothing asks for musl or for glibc's private symbols");
}

}  // namespace torchguard::diagnose
