// A file belongs with another C library. One that needs libc.musl-* was built for Alpine. One that needs
// GLIBC_PRIVATE is itself a part of glibc, and works only with the release that it came from.
#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
namespace {

Fault built_for_musl(const FailedLoad& failure, const std::string& user, const std::string& needed) {
  Fault fault = fault_of(failure, Code::version_mismatch, user,
                         shown(user) + " was built for musl, and this system has glibc", user);
  fault.is_incompatible = true;
  fault.add("not found", needed);
  fault.explain("Installing musl would put two C libraries in one process.");
  fault.fixes = {refit(failure.process, user, "use its manylinux build, or build it here")};
  return fault;
}

Fault part_of_another_glibc(const FailedLoad& failure, const std::string& part) {
  Process& process = failure.process;
  Fault fault = fault_of(
      failure, Code::wrong_library, part,
      shown(part) + " is a part of another glibc than this system's " + failure.log.process.glibc, part);
  const Member* member = failure.member(part);
  for (const std::string& directory : failure.log.process.loader.default_directories) {
    const std::string own = directory + base::base_name(member != nullptr ? member->name : part);
    if (!base::exists(own) || base::same_file(own, part)) continue;
    fault.add_file("right copy", own);
    fault.fixes = fixes_that_work(process, failure.load, ways_to_replace(process, part, own), part);
    break;
  }
  fault.fixes.push_back(advice("remove that copy: no package should bring a part of glibc along"));
  return fault;
}

}  // namespace

MaybeFault foreign_libc(const FailedLoad& failure) {
  for (const Member* member : failure.missing()) {
    if (member->needed_by >= 0 && installs::family_of(member->name).kind == installs::Kind::musl)
      return built_for_musl(failure, failure.members[member->needed_by].path, member->name);
  }
  const std::string user = failure.error.required_by.empty() ? failure.blamed() : failure.error.required_by;
  const auto is_systems = [&](const std::string& directory) {
    return base::same_file(directory, base::directory_name(user));
  };
  const Strings& system = failure.log.process.loader.default_directories;
  if (failure.error.version == "GLIBC_PRIVATE" && std::ranges::none_of(system, is_systems))
    return part_of_another_glibc(failure, user);
  return ruled_out(Code::version_mismatch, "nothing asks for musl or for glibc's private symbols");
}

}  // namespace torchguard::tool
