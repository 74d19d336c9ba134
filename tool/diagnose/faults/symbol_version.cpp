// A runtime such as libstdc++ is older than a library needs. Only one copy per SONAME is loaded, so
// whoever asks first decides for the whole process, and import order matters.
#include <cstring>

#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/fixes/declared.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
namespace {

std::string newest_of_family(const loader::LibraryFile& file, const std::string& wanted) {
  const std::string family = wanted.substr(0, wanted.find_first_of("0123456789"));
  std::string newest;
  file.symbols().for_each_version([&](const std::string& version) {
    if (version.substr(0, version.find_first_of("0123456789")) == family &&
        strverscmp(version.c_str(), newest.c_str()) > 0)
      newest = version;
  });
  return newest;
}

Fix install_other_runtime(const FailedLoad& failure, const Member& old, bool is_older) {
  std::string runtime = installs::product_of(old.path);
  if (runtime.empty()) runtime = old.name;
  const std::string& upgrade = installs::family_of(old.name).upgrade;
  if (!upgrade.empty()) runtime += " (" + upgrade + ")";
  const std::string or_build = ", or a build of " + failure.process.label_of(failure.error.required_by);
  if (is_older) return advice("install a newer " + runtime + or_build + " for an older one");
  return advice("install another release of " + runtime + or_build + " for this one");
}

void offer_other_copy(const FailedLoad& failure, const Member& old, bool is_older, Fault& fault) {
  Process& process = failure.process;
  Strings copies = failure.hidden_copies(old);
  for (const std::string& copy : process.likely_copies(old.name)) base::add_once(copies, copy);
  // A bundled copy with a name of its own can still have the SONAME of the system's.
  const std::string soname = process.world.search().probe(process.world.located(old.path))->elf.soname;
  if (!soname.empty() && soname != old.name)
    copies = copies + process.copies_on_path(soname, process.world.search().executable()) +
             process.likely_copies(soname);
  std::erase_if(copies, [&](const std::string& copy) {
    return !process.library(copy).symbols().defines_version(failure.error.version.c_str());
  });
  for (size_t i = 0; i < copies.size() && i < 4; ++i) {
    // Preloading moves this one library; a directory on the path could move many.
    Fixes ways = ways_to_replace(process, old.path, copies[i]);
    std::stable_partition(ways.begin(), ways.end(), [](const Fix& fix) { return fix.sets("LD_PRELOAD"); });
    fault.fixes = fixes_that_work(process, failure.load, std::move(ways), old.path);
    if (fault.fixes.empty()) continue;
    fault.add_file(is_older ? "newer copy" : "right copy", copies[i]);
    return;
  }
  fault.fixes.push_back(install_other_runtime(failure, old, is_older));
}

}  // namespace

MaybeFault symbol_version(const FailedLoad& failure) {
  const loader::LoadError& error = failure.error;
  if (error.kind != loader::ErrorKind::missing_version)
    return ruled_out(Code::symbol_version, "the loader's error is of another kind");
  const std::string provider = failure.blamed();
  std::string newest;
  if (failure.process.has(provider))
    newest = newest_of_family(failure.process.library(provider), error.version);
  // The system's runtimes never drop a version. Others do, so a later release can lack it too.
  const bool is_older = installs::is_system_runtime(provider) ||
                        (!newest.empty() && strverscmp(newest.c_str(), error.version.c_str()) < 0);
  const std::string copy = is_older ? "old copy" : "this copy";
  const char* problem = is_older ? " is too old" : " is of another release";
  Fault fault = fault_of(failure, Code::symbol_version, provider,
                         shown(provider) + problem + ": it lacks " + error.version, error.required_by);
  if (const installs::Package* user = failure.process.distribution(failure.load.target());
      user != nullptr && !user->version.empty())
    fault.summary += ", which " + user->label() + " needs";
  fault.details.insert(fault.details.begin(), {"required by", shown(error.required_by)});
  if (!newest.empty()) fault.add(copy, "has up to " + newest);
  add_other_releases(failure.process, {error.required_by, provider}, fault);
  const Member* old = failure.member(provider);
  if (error.version.starts_with("GLIBC_")) {
    fault.explain("This system has glibc " + failure.log.process.glibc +
                  ". No variable fixes that, and another libc on LD_LIBRARY_PATH breaks every program.");
    fault.fixes.push_back(
        advice("use a build for glibc " + failure.log.process.glibc +
               " (an older release, conda-forge's or your own), or a container with a newer system"));
  } else if (old != nullptr) {
    fault.add(copy, failure.how_it_came(*old));
    offer_other_copy(failure, *old, is_older, fault);
    if (const std::optional<WrongRelease> wrong = wrong_release(failure, error.required_by, provider)) {
      fault.explain(wrong->statement + ".");
      fault.fixes.insert(fault.fixes.begin(), wrong->fix);
    }
  }
  return fault;
}

}  // namespace torchguard::tool
