// The search found nothing. Often the library is on the machine, just not on the path.
#include "installs/catalogue.hpp"
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/fixes/missing_library_fixes.hpp"
#include "tool/diagnose/fixes/other_names.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "tool/world/likely_directories.hpp"

namespace torchguard::tool {
namespace {

// A fix that makes the loader find `copy`, and the libraries that the load would lack even then.
struct SuppliedCopy {
  std::string copy;
  Fix fix;
  Strings still_missing;
};

bool is_load_of_torch(const FailedLoad& failure) {
  return !failure.log.torch.directory.empty() &&
         base::is_within(failure.load.target(), failure.log.torch.directory);
}

Fix put_on_path(const FailedLoad& failure, const Strings& copies) {
  Strings directories;
  for (const std::string& copy : copies) {
    base::add_once(directories, base::directory_name(copy));
    // torch goes on to load from the other CUDA wheels, which it cannot find either.
    const std::string wheels = installs::wheel_set_of(copy);
    if (!is_load_of_torch(failure) || wheels.empty()) continue;
    for (const std::string& sibling : base::expand_glob(base::escape_glob(wheels) + "/*/lib"))
      base::add_once(directories, sibling);
  }
  return put_first_on_library_path(failure.process, directories);
}

// Adds a copy of each missing library, from beside `first` if there is one there.
void add_copies_of_missing(Process& process, const Strings& missing, const std::string& first,
                           Strings& copies) {
  for (const std::string& name : missing) {
    const std::string beside = base::join_path(base::directory_name(first), name);
    if (base::exists(beside)) {
      base::add_once(copies, beside);
    } else if (const Strings found = process.likely_copies(name); !found.empty()) {
      base::add_once(copies, found[0]);
    }
  }
}

// Starts from `copy`, and adds copies of other libraries until nothing is missing. Their directories go on
// the path, unless that would swap other libraries too; then the copies themselves are preloaded. Returns
// nothing if a copy turns out to lack symbols.
std::optional<SuppliedCopy> supply_from(const FailedLoad& failure, const std::string& copy) {
  constexpr size_t kMostCopies = 48;
  Strings copies = {copy};
  bool by_preload = false;
  while (true) {
    const Fix fix = by_preload ? preload(failure.process, copies) : put_on_path(failure, copies);
    if (fix.empty()) return std::nullopt;
    const Obstacles obstacles = replay(failure.process, failure.load, fix);
    if (!obstacles.swapped.empty() && !by_preload) {
      by_preload = true;
      continue;
    }
    if (!obstacles.other.empty() || !obstacles.swapped.empty()) return std::nullopt;
    const size_t before = copies.size();
    add_copies_of_missing(failure.process, obstacles.missing, copy, copies);
    if (copies.size() == before || copies.size() > kMostCopies)
      return SuppliedCopy{copy, fix, obstacles.missing};
  }
}

Strings other_versions(Process& process, const std::string& name) {
  Strings found;
  const std::string pattern = "/" + base::escape_glob(name.substr(0, name.find(".so"))) + ".so*";
  for (const std::string& directory : process.directories()) {
    for (const std::string& path : base::expand_glob(base::escape_glob(directory) + pattern)) {
      if (base::base_name(path) != name) add_file_once(found, path);
    }
  }
  return found;
}

void add_supply(const FailedLoad& failure, const SuppliedCopy& supply, Fault& fault) {
  fault.add_file("it is at", supply.copy);
  const std::string directory = base::directory_name(supply.copy);
  add_environment_script(supply.copy, fault);
  if (failure.process.world.is_python() && !failure.log.torch.loaded &&
      directory == failure.log.torch.directory + "/lib")
    fault.fixes.push_back({{ImportFirst{"torch", "this module"}}});
  if (!supply.still_missing.empty()) {
    fault.explain("With that directory on LD_LIBRARY_PATH, these would still be missing: " +
                  base::list_some(supply.still_missing));
    add_usual_fix(failure.process, supply.still_missing[0], failure.load.target(), fault);
    return;
  }
  fault.fixes.push_back(supply.fix);
  if (const std::string& nix = installs::family_of(supply.copy).nix;
      !nix.empty() && directory.starts_with("/nix/"))
    fault.explain("That path changes with each update; in a Nix shell it is the lib directory of " + nix +
                  ".");
  const Strings configured = configured_directories();
  // ldconfig passes over any other name.
  if (base::matches_any({"lib*", "ld-*"}, base::base_name(supply.copy)) &&
      std::ranges::any_of(configured,
                          [&](const std::string& other) { return base::same_file(other, directory); })) {
    fault.explain("ld.so.conf lists that directory, so ld.so.cache is stale.");
    fault.fixes.push_back(shell_advice("bring the loader's cache up to date", "sudo ldconfig"));
  }
}

Strings copies_to_try(Process& process, const std::string& name) {
  constexpr size_t kMost = 6;
  Strings copies = process.likely_copies(name);
  if (copies.empty() && process.world.is_here()) {
    for (const std::string& store : installs::catalogue().places.stores)
      copies = copies + base::expand_glob(store + "/" + base::escape_glob(base::base_name(name)));
    std::erase_if(copies, [&](const std::string& copy) {
      return process.world.search().probe(copy)->verdict != loader::Verdict::usable;
    });
  }
  copies.resize(std::min(copies.size(), kMost));
  return copies;
}

// Offers the first copy that the load can use. Returns whether there is one.
bool add_first_usable_copy(const FailedLoad& failure, const Strings& copies, Fault& fault) {
  for (const std::string& copy : copies) {
    if (const std::optional<SuppliedCopy> supply = supply_from(failure, copy)) {
      add_supply(failure, *supply, fault);
      return true;
    }
  }
  return false;
}

// Looks for the library elsewhere on the machine, and failing that, says how it is usually installed.
void add_copies(const FailedLoad& failure, const Member* missing, Fault& fault) {
  Process& process = failure.process;
  const std::string& name = failure.error.object;
  const bool by_path = base::contains(name, "/");
  const Strings copies = copies_to_try(process, name);
  if (copies.empty()) {
    if (!by_path && add_renamed_copy(failure, name, fault)) return;
    if (!by_path && missing != nullptr && add_versioned_copy(failure, *missing, fault)) return;
    const Strings versions = other_versions(process, base::base_name(name));
    if (!versions.empty()) fault.add("other version", base::list_some(versions, 2));
  } else if (by_path) {
    fault.add("same name", base::list_some(copies, 2));
  } else {
    if (add_first_usable_copy(failure, copies, fault)) return;
    fault.add("does not fit", base::list_some(copies, 2));
  }
  if (!by_path || !installs::family_of(name).libraries.empty())
    add_usual_fix(process, base::base_name(name), failure.load.target(), fault);
}

}  // namespace

MaybeFault missing_library(const FailedLoad& failure) {
  const bool only_32_bit = failure.error.kind == loader::ErrorKind::wrong_class;
  if ((failure.error.kind != loader::ErrorKind::not_found && !only_32_bit) ||
      failure.error.is_out_of_descriptors()) {
    return std::nullopt;
  }
  const std::string& name = failure.error.object;
  const char* problem = base::contains(name, "/") ? " does not exist" : " was not found";
  Fault fault = fault_of(failure, Code::missing_library, name, name + problem, name);
  Strings others;
  for (const Member& member : failure.members) {
    if (member.path.empty() && member.name != name) others.push_back(member.name);
  }
  if (!others.empty()) fault.add("also missing", base::list_some(others));

  const Member* missing = failure.member(name);
  if (missing != nullptr)
    fault.cause = cause_of_absence(failure.process, name, failure.user_of(*missing), missing->needed_by >= 0);
  if (const installs::Package* user = failure.process.distribution(failure.load.target());
      user != nullptr && !user->version.empty())
    fault.summary += ", and " + user->label() + " needs it";
  if (missing != nullptr && add_package_fix(failure, *missing, fault)) return fault;

  const std::string user = missing != nullptr ? failure.user_of(*missing) : failure.load.target();
  if (may_be_bundled(name) && !failure.process.world.is_torch_file(user))
    add_other_releases(failure.process, {user}, fault);

  add_copies(failure, missing, fault);
  return fault;
}

}  // namespace torchguard::tool
