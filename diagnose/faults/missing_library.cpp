// The search found nothing. Often the library is on the machine, just not on the path.
#include "base/paths.hpp"
#include "diagnose/evidence/likely_directories.hpp"
#include "diagnose/faults/kinds.hpp"
#include "diagnose/fixes/fixes.hpp"
#include "diagnose/fixes/remedies.hpp"
#include "diagnose/fixes/replay.hpp"

namespace torchguard::diagnose {
namespace {

struct Supply {
  std::string copy;
  trace::Fix fix;
  base::Strings still_missing;
};

bool is_load_of_torch(const FailedLoad& failure) {
  return !failure.log.torch.directory.empty() &&
         base::is_within(failure.load.target(), failure.log.torch.directory);
}

// Adds directories until nothing is missing. Fails if a copy turns out to lack symbols.
std::optional<Supply> supply_from(const FailedLoad& failure, const std::string& copy) {
  base::Strings directories = {base::directory_name(copy)};
  // torch goes on to load from the other CUDA wheels, which it cannot find either.
  const std::string wheels = installs::wheel_set_of(copy);
  if (is_load_of_torch(failure) && !wheels.empty()) {
    for (const std::string& sibling : base::expand_glob(base::escape_glob(wheels) + "/*/lib"))
      base::add_once(directories, sibling);
  }
  while (true) {
    Supply supply{copy, put_first_on_library_path(failure.evidence, directories), {}};
    if (supply.fix.env.empty())
      return ruled_out(trace::Code::missing_library, "the loader's error is of another kind");
    const Obstacles obstacles = replay(failure.evidence, failure.load, supply.fix);
    if (!obstacles.other.empty()) return std::nullopt;
    supply.still_missing = obstacles.missing;
    const size_t before = directories.size();
    for (const std::string& name : obstacles.missing) {
      const base::Strings copies = failure.evidence.likely_copies(name);
      if (!copies.empty()) base::add_once(directories, base::directory_name(copies[0]));
    }
    if (directories.size() == before || directories.size() > 24) return supply;
  }
}

base::Strings other_versions(Evidence& evidence, const std::string& name) {
  base::Strings found;
  const std::string pattern = "/" + base::escape_glob(name.substr(0, name.find(".so"))) + ".so*";
  for (const std::string& directory : evidence.directories()) {
    for (const std::string& path : base::expand_glob(base::escape_glob(directory) + pattern)) {
      const auto is_same = [&](const std::string& other) { return base::same_file(other, path); };
      if (base::base_name(path) != name && std::none_of(found.begin(), found.end(), is_same))
        found.push_back(path);
    }
  }
  return found;
}

void add_supply(const FailedLoad& failure, const Supply& supply, trace::Finding& finding) {
  finding.details.push_back({"it is at", with_package(supply.copy)});
  const std::string directory = base::directory_name(supply.copy);
  if (!failure.log.torch.loaded && directory == failure.log.torch.directory + "/lib")
    finding.fixes.push_back(import_torch_first());
  if (!supply.still_missing.empty()) {
    finding.details.push_back({"", "With that directory on LD_LIBRARY_PATH, these would still be missing: " +
                                       base::list_some(supply.still_missing)});
    const Remedy next = usual_remedy(failure.evidence, supply.still_missing[0], "");
    if (!next.fix.empty())
      finding.fixes.push_back(advice("for " + supply.still_missing[0] + ": " + next.fix));
    return;
  }
  finding.fixes.push_back(supply.fix);
  const base::Strings configured = configured_directories();
  if (std::any_of(configured.begin(), configured.end(),
                  [&](const std::string& other) { return base::same_file(other, directory); })) {
    finding.details.push_back({"", "ld.so.conf lists that directory, so ld.so.cache is stale."});
    finding.fixes.push_back(advice("sudo ldconfig"));
  }
}

}  // namespace

MaybeFinding missing_library(const FailedLoad& failure) {
  const bool only_32_bit = failure.error.kind == loader::ErrorKind::wrong_class;
  if ((failure.error.kind != loader::ErrorKind::not_found && !only_32_bit) ||
      failure.error.is_out_of_descriptors()) {
    return std::nullopt;
  }
  const std::string& name = failure.error.object;
  const bool by_path = base::contains(name, "/");
  trace::Finding finding = failure.finding(trace::Code::missing_library, name,
                                           name + (by_path ? " does not exist" : " was not found"), name);
  base::Strings others;
  for (const Member& member : failure.members) {
    if (member.path.empty() && member.name != name) others.push_back(member.name);
  }
  if (!others.empty()) finding.details.push_back({"also missing", base::list_some(others)});

  for (const Member& member : failure.members) {
    const auto remedy = member.path.empty() ? other_torch_remedy(failure.log, member.name) : std::nullopt;
    if (!remedy) continue;
    finding.details.push_back({"", remedy->remark});
    finding.fixes.push_back(advice(remedy->fix));
    return finding;
  }

  base::Strings copies = failure.evidence.likely_copies(name);
  copies.resize(std::min<size_t>(copies.size(), 6));
  std::optional<Supply> supply;
  for (const std::string& copy : by_path ? base::Strings() : copies) {
    if (!supply) supply = supply_from(failure, copy);
  }
  const Remedy remedy = usual_remedy(failure.evidence, base::base_name(name), supply ? supply->copy : "");
  if (!remedy.fix.empty()) finding.fixes.push_back(advice(remedy.fix));
  if (remedy.installs_wheel && is_load_of_torch(failure))
    finding.fixes.push_back(
        advice("pip install torch  # keeps this torch, and adds each wheel that it requires"));
  if (supply) {
    add_supply(failure, *supply, finding);
  } else if (!copies.empty()) {
    finding.details.push_back({by_path ? "same name" : "does not fit", base::list_some(copies, 2)});
  } else if (const base::Strings versions = other_versions(failure.evidence, base::base_name(name));
             !versions.empty()) {
    finding.details.push_back({"other version", base::list_some(versions, 2)});
  }
  if (!remedy.remark.empty()) finding.details.push_back({"", remedy.remark});
  if (finding.fixes.empty() && !supply && !by_path) {
    finding.fixes.push_back(
        advice("install the package that has " + name + ", or add its directory to LD_LIBRARY_PATH"));
  }
  return finding;
}

}  // namespace torchguard::diagnose
