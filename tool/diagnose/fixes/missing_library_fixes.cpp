#include "tool/diagnose/fixes/missing_library_fixes.hpp"

#include <set>
#include "installs/catalogue.hpp"
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"
#include "tool/diagnose/fixes/other_names.hpp"

namespace torchguard::tool {
namespace {

// An image for JetPack 4 has only CUDA's stubs and static libraries, and counts on the container's runtime to
// mount the rest.
bool add_absent_mounts(Process& process, const std::string& name, Fault& fault) {
  const Strings& directories = process.directories();
  const auto has_only_stubs = [](const std::string& directory) {
    return base::exists(directory + "/libcudart_static.a") &&
           base::expand_glob(base::escape_glob(directory) + "/libcudart.so.*").empty();
  };
  const auto toolkit = std::ranges::find_if(directories, has_only_stubs);
  if (toolkit == directories.end()) return false;
  for (const auto& [preset, paths] : installs::catalogue().platforms) {
    const std::string words = base::value_of(installs::catalogue().unmounted, preset);
    const bool is_that_platform = process.log.process.arch == "aarch64" ||
                                  base::contains(base::real_path(*toolkit), "/aarch64-linux/") ||
                                  std::ranges::any_of(directories, std::bind_front(base::matches_any, paths));
    if (words.empty() || !is_that_platform) continue;
    fault.explain(shown(*toolkit) + " has only stubs and static libraries, and no " + name +
                  " is mounted there.");
    fault.fixes.push_back(advice(words));
    return true;
  }
  return false;
}

std::string usual_fix(const std::string& name) {
  const installs::Family& family = installs::family_of(name);
  if (base::exists("/etc/NIXOS")) {
    const std::string package = family.nix.empty() ? "the Nix package that has it" : family.nix;
    return "put the lib directory of " + package + " on LD_LIBRARY_PATH, in your Nix shell";
  }
  return installs::how_to_get(name);
}

// The major version of CUDA that torch is for, or else that all the installed wheels are for; 0 if nothing
// tells.
int64_t cuda_in_use(const World& world) {
  if (world.torch().cuda != 0) return world.torch().cuda;
  std::set<int64_t> releases;
  for (const installs::Site* site : world.installs()) {
    for (const installs::Package& package : site->packages()) {
      const size_t mark = package.name.rfind("-cu");
      if (mark == std::string::npos) continue;
      if (const auto release = base::parse_integer(package.name.substr(mark + 3))) releases.insert(*release);
    }
  }
  if (releases.size() != 1) return 0;
  return *releases.begin();
}

// The major version of CUDA for which to get a library that these releases have; 0 if nothing tells.
int64_t cuda_to_install_for(const World& world, const std::vector<int64_t>& releases) {
  const int64_t in_use = cuda_in_use(world);
  if (world.torch().cuda != 0 || releases.empty() || base::includes(releases, in_use)) return in_use;
  return releases.back();
}

bool torch_uses_system_cuda(const installs::TorchBuild& torch) {
  if (torch.cuda == 0) return false;
  const std::string site = base::directory_name(torch.directory);
  return base::expand_glob(base::escape_glob(site) + installs::catalogue().places.wheel_sets.at(0)).empty();
}

bool has_wheel_of_family(const World& world, const installs::Family& family) {
  for (const installs::Site* site : world.installs()) {
    for (const installs::Package& package : site->packages()) {
      if (family.is_in_wheel(package.name)) return true;
    }
  }
  return false;
}

// A wheel that nothing requires is safe to add only where no other release of it is in use.
bool can_add_cuda_wheel(Process& process, const std::string& name, const std::string& user, int64_t cuda) {
  const World& world = process.world;
  const installs::Family& family = installs::family_of(name);
  if (cuda < family.first_cuda || torch_uses_system_cuda(world.torch()) || world.is_torch_file(user))
    return false;
  const installs::Package* neighbour = process.owner(user);
  if (neighbour == nullptr || !neighbour->is_wheel() || !world.is_python()) return false;
  const std::vector<int64_t> releases = family.cuda_releases(name);
  if (!releases.empty() && !base::includes(releases, cuda)) return false;
  return !has_wheel_of_family(world, family);
}

// The wheel that has the library, in the releases that an extra of `neighbour` asks for, if one does.
installs::Requirement cuda_wheel_for(const World& world, const std::string& name, int64_t cuda,
                                     const installs::Package& neighbour) {
  const installs::Family& family = installs::family_of(name);
  installs::Requirement wanted = installs::releases_of(family.wheel_for(cuda), family.releases);
  const bool has_own_numbers = family.keeps_suffix && !family.cuda.empty();
  if (has_own_numbers) wanted.specifier = "==" + std::to_string(installs::major_version(name)) + ".*";
  for (const auto& [extra, requirement] : installs::extras_of(neighbour, world.marker_facts())) {
    if (requirement.name == wanted.name && !requirement.specifier.empty())
      wanted.specifier = requirement.specifier;
  }
  return wanted;
}

std::string cuda_toolkit_advice(const std::string& name, int64_t cuda) {
  std::string product = installs::family_of(name).product;
  if (product.empty() || product == "CUDA") product = "the CUDA toolkit";
  std::string text = "install the release of " + product + " that has " + name;
  if (cuda != 0) text += ", for CUDA " + std::to_string(cuda);
  return text + ", and put its lib directory on LD_LIBRARY_PATH";
}

// For a library of CUDA's that no installed package requires.
void add_cuda_library_fix(Process& process, const std::string& name, const std::string& user, Fault& fault) {
  const installs::Family& family = installs::family_of(name);
  const int64_t cuda = cuda_to_install_for(process.world, family.cuda_releases(name));
  // On a platform such as JetPack, CUDA comes with the system and not from a wheel.
  const std::string system = installs::product_of(name);
  const bool comes_with_system = system != family.product;
  if (!comes_with_system && can_add_cuda_wheel(process, name, user, cuda)) {
    const installs::Package& neighbour = *process.owner(user);
    const installs::Requirement wanted = cuda_wheel_for(process.world, name, cuda, neighbour);
    fault.explain(
        "A wheel has it. If it is still not found once that is installed, run this again for the path.");
    fault.fixes.push_back(install_beside(process, neighbour, {wanted}));
  } else if (!family.fix.empty()) {
    fault.fixes.push_back(advice(family.fix));
  } else if (comes_with_system) {
    fault.fixes.push_back(advice("install the build of " + process.label_of(user) + " for this release of " +
                                 system + ", or the " + system + " that has " + name));
  } else {
    fault.fixes.push_back(advice(cuda_toolkit_advice(name, cuda)));
  }
}

}  // namespace

bool should_restore(Process& process, const installs::RecordedFile& lost) {
  const bool is_shared = lost.package->site->libraries().count(lost.path) > 1;
  return installs::is_current(*lost.package) &&
         (!is_shared || conflicting_torch_dependency(process, *lost.package) == nullptr);
}

const installs::RecordedFile* lost_file(Process& process, const std::string& name) {
  const std::string ending = "/" + base::base_name(name);
  for (const installs::Site* site : process.world.installs()) {
    for (const auto& [path, record] : site->libraries()) {
      if (path.ends_with(ending) && record.package->is_wheel() && !base::link_status(path) &&
          should_restore(process, record))
        return &record;
    }
  }
  return nullptr;
}

void add_interruption(const installs::Package& package, Fault& fault) {
  if (package.is_half_removed)
    fault.explain("pip was stopped while it replaced " + package.label() + ", and left " +
                  base::base_name(package.metadata) + " behind.");
}

bool add_lost_file(Process& process, const std::string& name, Fault& fault) {
  const installs::RecordedFile* lost = lost_file(process, name);
  if (lost == nullptr) return false;
  fault.cause = files_of(*lost->package);
  fault.add("lost", lost->path + ", which " + lost->package->label() + " installed");
  add_interruption(*lost->package, fault);
  fault.fixes.push_back(reinstall(process, lost->package));
  return true;
}

bool is_stand_in(Process& process, const trace::Object& object) {
  const std::string& user = process.log.object(object.needed_by).path;
  return !installs::family_of(object.name).wheel.empty() && base::site_directory(object.path).empty() &&
         (process.world.is_torch_file(user) || !installs::wheel_set_of(user).empty()) &&
         !absent_wheels(process, object.name, user).empty();
}

bool add_package_fix(const FailedLoad& failure, const Member& missing, Fault& fault) {
  Process& process = failure.process;
  const std::string& user = failure.user_of(missing);
  if (add_lost_link(failure, missing, fault) || add_lost_file(process, missing.name, fault)) return true;
  const std::vector<installs::Need> absent = absent_wheels(process, missing.name, user);
  if (absent.empty()) return add_absent_depends(process, missing.name, user, fault);
  add_absent_wheels(process, absent, fault);
  return true;
}

void add_environment_script(const std::string& copy, Fault& fault) {
  const installs::Family& family = installs::family_of(copy);
  if (family.script.empty()) return;
  for (const std::string& directory : base::ancestors(copy)) {
    const std::string script = base::join_path(directory, family.script);
    if (!base::exists(script)) continue;
    fault.explain(family.product + " is installed, but its environment is not set in this shell.");
    fault.fixes.push_back(shell_advice("set " + family.product + "'s variables in this shell",
                                       "source " + base::shell_quote(script)));
    return;
  }
}

bool may_be_bundled(const std::string& name) {
  const installs::Family& family = installs::family_of(name);
  using installs::Kind;
  return family.product.empty() && family.wheel.empty() &&
         !base::includes(std::array{Kind::driver, Kind::torch, Kind::torch_backend}, family.kind);
}

void add_usual_fix(Process& process, const std::string& name, const std::string& user, Fault& fault) {
  const installs::Family& family = installs::family_of(name);
  if (family.is_of_cuda()) {
    if (family.fix.empty() && add_absent_mounts(process, name, fault)) return;
    add_cuda_library_fix(process, name, user, fault);
    return;
  }
  if (!family.remark.empty()) fault.explain(family.remark);
  if (family.kind != installs::Kind::torch) {
    fault.fixes.push_back(advice(usual_fix(name)));
  } else if (process.world.is_python()) {
    fault.fixes.push_back(advice("install torch in this environment, and import it first"));
  } else {
    fault.fixes.push_back(advice("put the lib directory of its libtorch on LD_LIBRARY_PATH"));
  }
}

}  // namespace torchguard::tool
