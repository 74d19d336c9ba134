// A runtime such as libstdc++ is older than a library needs. Only one copy per SONAME is loaded, so
// whoever asks first decides for the whole process, and import order matters.
#include <cstring>

#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/account.hpp"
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
    fault.fixes = that_work(process, failure.load, std::move(ways), old.path);
    if (fault.fixes.empty()) continue;
    fault.add_file(is_older ? "newer copy" : "right copy", copies[i]);
    return;
  }
  const std::string& upgrade = installs::family_of(old.name).upgrade;
  const std::string product = installs::product_of(old.path);
  fault.fixes.push_back(advice((is_older ? "install a newer " : "install another release of ") +
                               (product.empty() ? old.name : product) +
                               (upgrade.empty() ? "" : " (" + upgrade + ")") + ", or a build of " +
                               process.label_of(failure.error.required_by) +
                               (is_older ? " for an older one" : " for this one")));
}

}  // namespace

MaybeFault symbol_version(const FailedLoad& failure) {
  const loader::LoadError& error = failure.error;
  if (error.kind != loader::ErrorKind::missing_version)
    return ruled_out(Code::symbol_version, "the loader's error is of another kind");
  const std::string provider = failure.blamed();
  const std::string newest =
      failure.process.has(provider) ? newest_of_family(failure.process.library(provider), error.version) : "";
  // The system's runtimes never drop a version. Others do, so a later release can lack it too.
  const bool is_older = installs::is_system_runtime(provider) ||
                        (!newest.empty() && strverscmp(newest.c_str(), error.version.c_str()) < 0);
  const std::string copy = is_older ? "old copy" : "this copy";
  Fault fault = fault_of(
      failure, Code::symbol_version, provider,
      shown(provider) + (is_older ? " is too old" : " is of another release") + ": it lacks " + error.version,
      error.required_by);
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
