// A runtime such as libstdc++ is older than a library needs. Only one copy per SONAME is loaded, so
// whoever asks first decides for the whole process, and import order matters.
#include <cstring>

#include "installs/catalogue.hpp"
#include "tool/diagnose/account.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/launch/reasoning.hpp"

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

void offer_newer_copy(const FailedLoad& failure, const Member& old, Fault& fault) {
  Process& process = failure.process;
  Strings copies = failure.hidden_copies(old);
  for (const std::string& copy : process.likely_copies(old.name)) base::add_once(copies, copy);
  std::erase_if(copies, [&](const std::string& copy) {
    return !process.library(copy).symbols().defines_version(failure.error.version.c_str());
  });
  for (size_t i = 0; i < copies.size() && i < 4; ++i) {
    // Preloading moves this one library; a directory on the path could move many.
    Cures ways = ways_to_replace(process, old.path, copies[i]);
    std::stable_partition(ways.begin(), ways.end(), [](const Cure& cure) { return cure.sets("LD_PRELOAD"); });
    fault.cures = that_work(process, failure.load, std::move(ways), old.path);
    if (fault.cures.empty()) continue;
    fault.add_file("newer copy", copies[i]);
    return;
  }
  const std::string& upgrade = installs::family_of(old.name).upgrade;
  fault.cures.push_back(advice("install a newer " + old.name + (upgrade.empty() ? "" : " (" + upgrade + ")") +
                               ", or a build of " + base::base_name(failure.error.required_by) +
                               " for an older one"));
}

}  // namespace

MaybeFault symbol_version(const FailedLoad& failure) {
  const loader::LoadError& error = failure.error;
  if (error.kind != loader::ErrorKind::missing_version)
    return ruled_out(Code::symbol_version, "the loader's error is of another kind");
  const std::string provider = failure.blamed();
  Fault fault = fault_of(failure, Code::symbol_version, provider,
                         shown(provider) + " is too old: it lacks " + error.version, error.required_by);
  fault.details.insert(fault.details.begin(), {"required by", shown(error.required_by)});
  if (failure.process.has(provider)) {
    const std::string newest = newest_of_family(failure.process.library(provider), error.version);
    if (!newest.empty()) fault.add("old copy", "has up to " + newest);
  }
  const Member* old = failure.member(provider);
  if (error.version.starts_with("GLIBC_")) {
    fault.explain("This system has glibc " + failure.log.process.glibc +
                  ". No variable fixes that, and another libc on LD_LIBRARY_PATH breaks every program.");
    fault.cures.push_back(
        advice("use a build for glibc " + failure.log.process.glibc +
               " (an older release, conda-forge's or your own), or a container with a newer system"));
  } else if (old != nullptr) {
    fault.add("old copy", failure.how_it_came(*old));
    offer_newer_copy(failure, *old, fault);
  }
  return fault;
}

}  // namespace torchguard::tool
